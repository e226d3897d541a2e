-- The common case of lock_acquire.lua: the locks are free, and nobody waits.
local function whole(n, lease, _, waiter)
  if #waiter > 1 or (n > 1 and not redis.acl_check_cmd('MSETEX', '1', KEYS[1], '')) then return nil end
  if hold_off(lease) or call('EXISTS', unpack(column(2, n))) > 0 then return nil end
  if n == 1 then return call('SET', KEYS[1], ARGV[2], 'NX', 'PX', lease) and grant(KEYS[3]) end

  -- The clock serves as everybody's fence, if no counter is ahead of it.
  local keys, last, fence = KEYS, get_all(column(3, n)), digits(now())
  local locks, counters, seen, absent = {}, {}, {}, {}
  for i = 1, n do
    local lock, counter = keys[3 * i - 2], keys[3 * i]
    if seen[lock] or (last[i] and tonumber(last[i]) >= now()) then return nil end
    if not last[i] then absent[#absent + 1] = counter end
    seen[lock], locks[2 * i - 1], locks[2 * i] = true, lock, ARGV[i + 1]
    counters[2 * i - 1], counters[2 * i] = counter, fence
  end
  if absent[1] and call('EXISTS', unpack(absent)) > 0 then return nil end -- MGET takes another type for none.
  locks[2 * n + 1], locks[2 * n + 2], locks[2 * n + 3] = 'NX', 'PX', lease
  counters[2 * n + 1], counters[2 * n + 2] = 'PX', COUNTER_TTL
  return call('MSETEX', n, unpack(locks)) == 1 and call('MSETEX', n, unpack(counters)) and '+' .. fence
end
