-- Takes a waiter out of the queue, and passes its turn on if it had one.
local function op(key, queue, waiter)
  call('ZREM', queue, waiter)
  if call('EXISTS', key) == 1 then first_alive(queue) else wake_next(queue) end
  return '+'
end
