-- Replies with the number of members, a space, and the lowest score.
local function op(key)
  local lowest = call('ZRANGEBYSCORE', key, '-inf', '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
  return call('ZCOUNT', key, '-inf', '+inf') .. ' ' .. (lowest or '0')
end
