-- A window is a sorted set of attempts, scored in microseconds:
--
--   +time   an attempt that was allowed then
--   -time   a mark: an attempt that was over then, and must not land later;
--           with "+" after it if it was allowed, and so is also counted
--   -time   "refused": the latest refusal, under Debounce

local REFUSED, MARK_US = 'refused', 120000000

-- span returns now, the last moment outside a window of per microseconds, and
-- the ms that its key must live. The key's clock may have started before ours.
local spans = {}
local function span(per)
  local s = spans[per]
  if not s then
    s = { digits(now()), digits(now() - per), digits(per / 1000 + 100) }
    spans[per] = s
  end
  return s[1], s[2], s[3]
end

-- mark marks an attempt, and drops the marks that have served their time.
local function mark(key, attempt, per)
  local keep = math.max(tonumber(per), MARK_US)
  call('ZREMRANGEBYSCORE', key, digits(keep - now()), '0')
  call('ZADD', key, digits(-now()), attempt)
  call('PEXPIRE', key, digits(keep / 1000 + 100))
  return '+'
end

