-- Starts every script. ARGV[1] is the channel on which waiters are woken.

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
local function digits(n)
  return string.format('%.0f', n)
end

-- wake tells one Client's waiters on a topic to ask again. Where the ACL denies
-- channels, they poll.
local function wake(topic, inbox)
  redis.pcall('PUBLISH', ARGV[1] .. inbox, topic)
end

