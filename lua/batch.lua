
-- Ends every script: runs op for each operation, and returns their replies.
-- A failed operation answers "!" and its error, and its neighbours go on.
-- Large replies end the batch early; the Runner sends the rest again.

local keys, args, pcall = KEYS, ARGV, pcall
local replies, n, bytes = {}, 0, 0

-- After the header come everybody's arguments, and then everybody's settings,
-- or one set for all.
local a, s = 2, 2 + #keys / KEY_COUNT * ARG_COUNT
local stride = #args >= s + SETTING_COUNT and SETTING_COUNT or 0

local function text_of(err)
  return tostring(type(err) == 'table' and err.err or err)
end

for k = 1, #keys, KEY_COUNT do
  local ok, reply = pcall(op, PARAMS)
  -- A full server stops a script only at its first write, and lets one through that
  -- adds nothing. So what was granted can be ended, but nothing more is granted.
  if not ok and not IS_GRANT and string.find(text_of(reply), 'OOM ', 1, true) then
    redis.pcall('ZREM', keys[k], '')
    ok, reply = pcall(op, PARAMS)
  end
  if not ok then reply = '!' .. text_of(reply) end
  n, bytes, a, s = n + 1, bytes + #reply, a + ARG_COUNT, s + stride
  replies[n] = reply
  if bytes > 524288 then break end
end
return replies
