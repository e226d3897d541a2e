-- Lists up to count flows that are due, and hides them from other instances for lease ms.
local function op(index, count, lease)
  local members = call('ZRANGEBYSCORE', index, '-inf', digits(now_ms()), 'LIMIT', 0, count)
  for _, member in ipairs(members) do call('ZADD', index, digits(now_ms() + lease), member) end
  return list(members)
end
