-- Replies with the number of waiters, the ms left of the lease, and the holder.
local function op(key, queue)
  local waiting = call('ZCOUNT', queue, '0', '+inf')
  return waiting .. ' ' .. digits(call('PTTL', key)) .. ' ' .. (call('GET', key) or '')
end
