-- Uses every command that the other scripts cannot do without, on a key that it deletes.
local function op(key)
  now()
  call('SET', key, '1', 'PX', '60000')
  for _, command in ipairs({ 'INCR', 'GET', 'EXISTS', 'TYPE', 'PTTL' }) do call(command, key) end
  call('GETRANGE', key, '0', '1')
  call('PEXPIRE', key, '60000')
  call('DEL', key)

  call('ZSCORE', key, 'a')
  call('ZREM', key, 'a')
  for _, command in ipairs({ 'ZCOUNT', 'ZRANGEBYSCORE', 'ZREMRANGEBYSCORE' }) do call(command, key, '0', '1') end
  call('ZADD', key, '0', 'a')
  call('DEL', key)
  return '+'
end
