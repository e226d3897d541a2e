-- A record is "ow1" (the format's version), a state, and that state's fields.
-- Times are 13 digits of Unix milliseconds on Redis's clock.
--
--   f free, i issued    expiry marks
--   d done              attempt input outcome
--   r running, w running and awaited, u unknown, c consumed
--                       attempt input began ends expiry prior marks
--
--   attempt  12 bytes: who claimed it
--   input    16 bytes: the hash of the caller's input
--   began    when the first run began
--   ends     when the lease ends, or ended
--   expiry   when the token would have expired unused; zeros if it is no token
--   prior    attempt and ends of the unknown run that was taken over, or zeros

local NO_EXPIRY, NO_PRIOR = '0000000000000', '0000000000000000000000000'
local DONE_HEAD = 32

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

-- parse takes a stored value apart. A done record's outcome is left out.
local function parse(value)
  if not value then return { state = 'f', expiry = NO_EXPIRY, marks = '' } end

  local state = string.match(value, '^ow1([fidrwuc])')
  local r = { state = state }
  if (state == 'f' or state == 'i') and #value >= 17 then
    r.expiry, r.marks = sub(value, 5, 17), sub(value, 18)
  elseif state == 'd' and #value > DONE_HEAD then
    r.attempt, r.input = sub(value, 5, 16), sub(value, 17, 32)
  elseif state and #value >= 96 then
    r.attempt, r.input = sub(value, 5, 16), sub(value, 17, 32)
    r.began, r.ends, r.expiry = sub(value, 33, 45), sub(value, 46, 58), sub(value, 59, 71)
    r.prior, r.marks = sub(value, 72, 96), sub(value, 97)
  else
    error('FOREIGN')
  end
  return r
end

-- write stores a record that is not done, for ttl ms or with the expiry it has.
local function write(key, r, ttl)
  local value = 'ow1' .. r.state
  if r.attempt then
    value = value .. r.attempt .. r.input .. r.began .. r.ends .. r.expiry .. r.prior .. r.marks
  else
    value = value .. r.expiry .. r.marks
  end
  if ttl then call('SET', key, value, 'PX', ttl) else call('SET', key, value, 'KEEPTTL') end
  return '+'
end

local function running(r)
  return r.state == 'r' or r.state == 'w'
end

-- in_doubt holds for a run that failed, and for one that was abandoned.
local function in_doubt(r)
  return r.state == 'u' or (running(r) and tonumber(r.ends) * 1000 <= now())
end

-- reopen returns a key to how it was before any run: absent, or an unused token.
local function reopen(key, r)
  local left = tonumber(r.expiry) - math.floor(now() / 1000)
  if left > 0 then
    return write(key, { state = 'i', expiry = r.expiry, marks = r.marks }, digits(left))
  end
  return write(key, { state = 'f', expiry = NO_EXPIRY, marks = r.marks }, MARK_TTL)
end

-- describe is the reply for a record that the caller did not get: the state as
-- of now, the input, when it began, and the ms since the lease ended (negative
-- while it lasts).
local function describe(r)
  local state = in_doubt(r) and 'u' or r.state
  return state .. r.input .. r.began .. digits(math.floor(now() / 1000) - tonumber(r.ends))
end

