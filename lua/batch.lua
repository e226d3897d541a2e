
-- Ends every script: runs op for each operation, and returns their replies.
-- A failed operation answers "!" and its error, and its neighbours go on.
-- Large replies end the batch early; the Runner sends the rest again.

local keys, args, pcall = KEYS, ARGV, pcall
local replies, n, bytes = {}, 0, 0

-- After the channel come everybody's arguments, and then everybody's settings,
-- or one set for all.
local a, s = 2, 2 + #keys / KEY_COUNT * ARG_COUNT
local stride = #args >= s + SETTING_COUNT and SETTING_COUNT or 0

for k = 1, #keys, KEY_COUNT do
  local ok, reply = pcall(op, PARAMS)
  if not ok then
    reply = '!' .. tostring(type(reply) == 'table' and reply.err or reply)
    -- go-redis drops its connection to a demoted primary only if it sees this.
    if string.find(reply, 'READONLY ', 1, true) then
      return redis.error_reply('READONLY the server is a replica')
    end
  end
  n, bytes, a, s = n + 1, bytes + #reply, a + ARG_COUNT, s + stride
  replies[n] = reply
  if bytes > 524288 then break end
end
return replies
