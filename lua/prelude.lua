-- Starts every script. ARGV[1] is two times of 13 digits, in Unix milliseconds or
-- zero, and the channel on which waiters are woken. The times are when the server
-- last restarted, and when it last may have lost writes.

local call, sub = redis.call, string.sub

-- now is Redis's clock in microseconds. It is read once, so a batch happens at
-- one instant.
local clock
local function now()
  if not clock then
    local time = call('TIME')
    clock = time[1] * 1000000 + time[2]
  end
  return clock
end

-- digits writes a whole number in full; tostring would keep only 14 digits.
-- That is slow, and a batch asks for the same few again and again.
local written = {}
local function digits(n)
  local index = n + 0.0001 -- For a whole one, miniredis would make an array that long.
  local text = written[index] or string.format('%.0f', n)
  written[index] = text
  return text
end

-- hold_off returns the reply for a caller that must not be granted anything yet,
-- or nil. For one lease after a restart, a living holder may be about to write back.
local restarted = sub(ARGV[1], 1, 13)
local function hold_off(lease)
  if restarted == '0000000000000' then return nil end
  local left = restarted + lease - now() / 1000
  return left > 0 and '~' .. digits(math.min(left + 1, 1000)) or nil
end

-- wake tells one Client's waiters on a topic to ask again. Where the ACL denies
-- channels, they poll.
local function wake(topic, inbox)
  redis.pcall('PUBLISH', sub(ARGV[1], 27) .. inbox, topic)
end

