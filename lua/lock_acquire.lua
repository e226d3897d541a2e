-- Takes a lock for lease ms if there is room within limit and nobody is ahead. A waiter that is
-- refused joins the queue: at the end, or at the place that it had before.
-- waiter is empty for a caller that will not wait, and "?" for one that will
-- come back as a waiter.
-- Replies "+" and the fence; or "-", the place, the ms after which it is worth
-- asking again, and the waiter for whom the lock is being kept, if any.

local LONGEST_ALIVE = 2600 -- ms
local QUEUE_TTL = '60000' -- ms; the longest stall of Redis that the order outlasts

local function serve(key, queue, counter, value, lease, limit, waiter)
  local wait = hold_off(lease)
  if wait then return wait end
  put(key, value, lease, limit)
  call('ZREM', queue, waiter)
  if SHARED then wake_next(queue) end -- there may be room for it too
  return grant(counter)
end

local function join(queue, waiter, place, lease)
  local alive = math.min(tonumber(lease), LONGEST_ALIVE)
  call('ZADD', queue, 'NX', place, waiter)
  if call('ZADD', queue, digits(-now() / 1000 - alive), inbox(waiter)) == 1 then
    call('ZREMRANGEBYSCORE', queue, digits(-now() / 1000), '0') -- Clients come and go.
  end
  keep_for(queue, QUEUE_TTL)
end

local function op(key, queue, counter, value, lease, limit, waiter, place)
  local queued = #waiter > 1 or call('EXISTS', queue) == 1
  if not queued and not hold_off(lease) and take(key, value, lease, limit) then return grant(counter) end

  if holds(key, value) then
    put(key, value, lease, limit) -- A resend.
    return grant(counter)
  end
  if queued and call('ZSCORE', queue, value) then return '- 0 ' end -- a late copy, whose caller has gone

  -- Everybody in the queue waits for this case, so it does nothing more than it must.
  local busy = busy_for(key, value, limit)
  if not busy and front(queue) == waiter and not hold_off(lease) then return serve(key, queue, counter, value, lease, limit, waiter) end

  if #waiter > 1 then
    if place == '' then place = digits(now()) end
    join(queue, waiter, place, lease)
  end
  if busy then
    local ahead = SHARED and front(queue) -- a lighter waiter may fit already
    return '-' .. place .. ' ' .. digits(busy) .. ' ' .. (ahead and ahead ~= waiter and ahead or '')
  end

  local first, alive = first_alive(queue, waiter ~= '')
  if first and first ~= waiter then return '-' .. place .. ' ' .. digits(alive) .. ' ' .. first end
  return serve(key, queue, counter, value, lease, limit, waiter)
end
