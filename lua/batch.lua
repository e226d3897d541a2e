
-- Ends every script: runs op for each operation, and returns their replies.
-- A failed operation answers "!" and its error, and its neighbours go on.
-- Large replies end the batch early; the Runner sends the rest again.

local replies, n, bytes, a = {}, 0, 0, 2
for k = 1, #KEYS, KEY_COUNT do
  local ok, reply = pcall(op, PARAMS)
  if not ok then
    reply = '!' .. tostring(type(reply) == 'table' and reply.err or reply)
    -- go-redis drops its connection to a demoted primary only if it sees this.
    if string.find(reply, 'READONLY ', 1, true) then
      return redis.error_reply('READONLY the server is a replica')
    end
  end
  n, bytes, a = n + 1, bytes + #reply, a + ARG_COUNT
  replies[n] = reply
  if bytes > 524288 then break end
end
return replies
