-- Lists about count members whose scores are above after, each followed by its score.
-- A page never ends among equal scores, so its last score is where the next starts.
local function op(key, after, count)
  local last = call('ZRANGEBYSCORE', key, '(' .. after, '+inf', 'WITHSCORES', 'LIMIT', count - 1, 1)[2]
  return list(call('ZRANGEBYSCORE', key, '(' .. after, last or '+inf', 'WITHSCORES'))
end
