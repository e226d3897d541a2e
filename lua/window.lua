-- A window is a sorted set of attempts, scored in microseconds:
--
--   +time   an attempt that was allowed then; with a number after it for each further unit of its weight
--   -time   a tombstone: an attempt that was over then, and must not land later;
--           with "+" after it if it was allowed, and so is also counted
--   -time   "refused": the latest refusal, under Debounce
--
-- Windows of one name may differ in Per, as they do while it is being changed.
-- So each notes its Per in a member of its own, below all others, whose score
-- says until which millisecond it needs what it has allowed.

local REFUSED, TOMBSTONE_US, PER_SCORE = 'refused', 120000000, -4000000000000000

-- longest returns the longest Per among per and those that still use the key.
local function longest(key, per)
  per = tonumber(per)
  for _, member in ipairs(call('ZRANGEBYSCORE', key, '-inf', digits(PER_SCORE - now() / 1000))) do
    per = math.max(per, tonumber(sub(member, 5)))
  end
  return per
end

-- add_tombstone also drops those that have served their time.
local function add_tombstone(key, attempt, per)
  local keep = math.max(longest(key, per), TOMBSTONE_US)
  call('ZREMRANGEBYSCORE', key, digits(keep - now()), '0')
  call('ZADD', key, digits(-now()), attempt)
  call('PEXPIRE', key, digits(keep / 1000 + 100))
  return '+'
end

