-- A record is "ow1" (the format's version), a state, and that state's fields.
-- Times are 13 digits of Unix milliseconds on Redis's clock.
--
--   f free, i issued    expiry tombstones
--   d done              attempt input outcome
--   r running, w running and awaited, u unknown, c consumed
--                       attempt input began ends expiry prior tombstones
--
--   attempt  12 bytes: who claimed it
--   input    16 bytes: the hash of the caller's input
--   began    when the first run began
--   ends     when the lease ends, or ended
--   expiry   when the token would have expired unused; zeros if it is no token
--   prior    attempt and ends of the unknown run that was taken over, or zeros
--
-- The tombstones may be followed by EXTRA and three more fields:
--
--   reopened  "1" if an unknown run was found not to have happened, else "0"
--   issued    when the token was issued; zeros if it is none, or that is not known
--   waiters   the inboxes, of 12 bytes, of the Clients to wake when the run ends
--
-- And those by ABOUT and a text on the run, which only Go reads.
--
-- A plain SET cannot read the clock. So a run that one has claimed holds its key's first TTL
-- for began, and UNDATED plus its lease for ends, and the TTL that is left tells when it landed.

local NO_EXPIRY, NO_PRIOR = '0000000000000', '0000000000000000000000000'
local DONE_HEAD, EXTRA, ABOUT, UNDATED = 32, '|extra|:', '|about|:', '6000000000000'

-- DISOWNED replaces the start of an attempt that may no longer change the record.
-- The rest still tells it from other attempts, for an operator who names it.
local DISOWNED = '----'

-- after is the time ms from now. A batch asks for the same few again and again.
local times = {}
local function after(ms)
  local time = times[ms]
  if not time then
    time = string.format('%013.0f', math.floor(now() / 1000) + ms)
    times[ms] = time
  end
  return time
end

local function lapsed(time)
  return tonumber(time) * 1000 <= now()
end

-- revived holds for a token from before the server lost writes, which may have been spent.
local function revived(issued)
  return issued ~= NO_EXPIRY and issued < sub(ARGV[1], 14, 26)
end

local function parse_tail(r, tail)
  local at, last = string.find(tail, EXTRA, 1, true)
  r.tombstones, r.issued, r.waiters, r.about = tail, NO_EXPIRY, '', ''
  if at then
    local about = string.find(tail, ABOUT, last, true)
    if about then r.about = sub(tail, about + #ABOUT) end
    r.tombstones, r.reopened = sub(tail, 1, at - 1), sub(tail, last + 1, last + 1) == '1'
    r.issued, r.waiters = sub(tail, last + 2, last + 14), sub(tail, last + 15, (about or 0) - 1)
  end
  return r
end

-- parse takes a stored value apart. A done record's outcome is left out.
local function parse(key, value)
  if not value then return parse_tail({ state = 'f', expiry = NO_EXPIRY }, '') end

  local state = string.match(value, '^ow1([fidrwuc])')
  local r = { state = state }
  if (state == 'f' or state == 'i') and #value >= 17 then
    r.expiry = sub(value, 5, 17)
    -- The key of a reopened token outlives the token.
    if (parse_tail(r, sub(value, 18)).reopened and lapsed(r.expiry)) or revived(r.issued) then r.state = 'f' end
  elseif state == 'd' and #value > DONE_HEAD then
    r.attempt, r.input = sub(value, 5, 16), sub(value, 17, 32)
  elseif state and #value >= 96 then
    r.attempt, r.input = sub(value, 5, 16), sub(value, 17, 32)
    r.began, r.ends, r.expiry = sub(value, 33, 45), sub(value, 46, 58), sub(value, 59, 71)
    parse_tail(r, sub(value, 97)).prior = sub(value, 72, 96)
    if r.ends > UNDATED then
      local age = r.began - call('PTTL', key)
      local time = call('TIME') -- after the TTL, so that no delay can shorten the lease
      local began = time[1] * 1000 + math.floor(time[2] / 1000) - age
      r.began, r.ends = string.format('%013.0f', began), string.format('%013.0f', began + r.ends - UNDATED)
    end
  else
    error('FOREIGN')
  end
  return r
end

-- write stores a record that is not done, for ttl ms or with the expiry it has.
local function write(key, r, ttl)
  local value = 'ow1' .. r.state
  if r.attempt then
    value = value .. r.attempt .. r.input .. r.began .. r.ends .. r.expiry .. r.prior .. r.tombstones
  else
    value = value .. r.expiry .. r.tombstones
  end
  local about = r.attempt and r.about ~= '' and ABOUT .. r.about or ''
  if r.reopened or r.issued ~= NO_EXPIRY or r.waiters ~= '' or about ~= '' then
    value = value .. EXTRA .. (r.reopened and '1' or '0') .. r.issued .. r.waiters .. about
  end
  if ttl then call('SET', key, value, 'PX', ttl) else call('SET', key, value, 'KEEPTTL') end
  return '+'
end

local function wake_waiters(key, r)
  if not r.waiters then return end
  for at = 1, #r.waiters, 12 do wake(key, sub(r.waiters, at, at + 11)) end
  r.waiters = ''
end

-- lost reports whether Redis has forgotten that attempt claimed the record.
local function lost(r, attempt)
  return not r.attempt and not has(r.tombstones, attempt)
end

-- write_back stores a record that Redis has lost: running for lease ms, or unknown
-- if that is "0". A token is then known to be in use, not revived.
local function write_back(key, r, attempt, input, lease, ttl)
  r.state, r.attempt, r.input, r.issued = lease == '0' and 'u' or 'r', attempt, input, NO_EXPIRY
  r.began, r.ends, r.prior = after('0'), after(lease), NO_PRIOR
  return write(key, r, ttl)
end

local function running(r)
  return r.state == 'r' or r.state == 'w'
end

-- in_doubt holds for a run that failed, and for one that was abandoned.
local function in_doubt(r)
  return r.state == 'u' or (running(r) and lapsed(r.ends))
end

-- reopen returns a key to how it was before any run: absent, or an unused token.
-- After an unknown run the key lives on, so that the run cannot come back and
-- store a result.
local function reopen(key, r)
  local left = tonumber(r.expiry) - math.floor(now() / 1000)
  local ttl = left > 0 and digits(left) or TOMBSTONE_TTL
  if r.reopened then ttl = digits(math.max(tonumber(ttl), call('PTTL', key))) end
  r.state, r.attempt = left > 0 and 'i' or 'f', nil
  return write(key, r, ttl)
end

-- describe is the reply for a record that the caller did not get: the state as
-- of now, the attempt, the input, when it began, and the ms since the lease ended
-- (negative while it lasts).
local function describe(r)
  local state = in_doubt(r) and 'u' or r.state
  return state .. r.attempt .. r.input .. r.began .. digits(math.floor(now() / 1000) - tonumber(r.ends))
end

