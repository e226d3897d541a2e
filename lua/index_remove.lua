-- Removes a member, and replies with how many that were.
local function op(key, member)
  return tostring(call('ZREM', key, member))
end
