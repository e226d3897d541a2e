-- Lists the number of waiters, the limit, and each holder's value and the ms left of its lease.
local function op(key, queue)
  return list({ tostring(call('ZCOUNT', queue, '0', '+inf')) }) .. list(holders(key))
end
