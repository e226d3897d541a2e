-- column returns one of each operation's keys.
local function column(first, n)
  local keys, all, step = { KEYS[first] }, KEYS, #KEYS / n
  for i = 2, n do keys[i] = all[first + (i - 1) * step] end
  return keys
end

-- get_all returns the keys' values. It fails if this user may not run MGET.
local function get_all(keys)
  if #keys == 1 then return { call('GET', keys[1]) } end
  assert(redis.acl_check_cmd('MGET', keys[1]))
  return call('MGET', unpack(keys))
end

