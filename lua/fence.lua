-- A counter holds the last fence of a hash slot, for a day.

local COUNTER_TTL = '86400000'

local function record_fence(counter, fence)
  return call('SET', counter, fence, 'PX', COUNTER_TTL, 'GET')
end

-- A fence is the clock, or one more than the last, so that it goes on rising
-- through a flush as well as through a step of the clock.
local time
local function grant(counter)
  time = time or digits(now())
  local last = record_fence(counter, time)
  if not last or tonumber(last) < now() then return '+' .. time end

  local fence = digits(last + 1)
  record_fence(counter, fence)
  return '+' .. fence
end

