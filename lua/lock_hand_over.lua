-- Keeps a lock for ttl ms for whoever has its ticket. Replies "+", or "-" if it is not the caller's.
local function op(key, value, ttl)
  local holder, ticket = call('GET', key), 'handed ' .. value
  if holder ~= value and holder ~= ticket then return '-' end
  call('SET', key, ticket, 'PX', ttl)
  return '+'
end
