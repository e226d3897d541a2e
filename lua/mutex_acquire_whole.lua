-- The common case of lock_acquire.lua: the locks are free, nobody waits, and the clock is the fence.
local function whole(n, lease, _, waiter)
  if #waiter > 1 or (n > 1 and not redis.acl_check_cmd('MSETEX', '1', KEYS[1], '')) then return nil end
  if hold_off(lease) or call('EXISTS', unpack(column(2, n))) > 0 then return nil end
  local last, fence, absent = get_all(column(3, n)), digits(now()), {}
  for i = 1, n do
    if not last[i] then absent[#absent + 1] = KEYS[3 * i] elseif tonumber(last[i]) >= now() then return nil end
  end
  if absent[1] and call('EXISTS', unpack(absent)) > 0 then return nil end -- MGET takes another type for none.

  if n == 1 then
    return call('SET', KEYS[1], ARGV[2], 'NX', 'PX', lease) and call('SET', KEYS[3], fence, 'PX', COUNTER_TTL) and '+' .. fence
  end
  local keys, locks, counters, seen = KEYS, {}, {}, {}
  for i = 1, n do
    local lock = keys[3 * i - 2]
    if seen[lock] then return nil end
    seen[lock], locks[2 * i - 1], locks[2 * i] = true, lock, ARGV[i + 1]
    counters[2 * i - 1], counters[2 * i] = keys[3 * i], fence
  end
  locks[2 * n + 1], locks[2 * n + 2], locks[2 * n + 3] = 'NX', 'PX', lease
  counters[2 * n + 1], counters[2 * n + 2] = 'PX', COUNTER_TTL
  return call('MSETEX', n, unpack(locks)) == 1 and call('MSETEX', n, unpack(counters)) and '+' .. fence
end
