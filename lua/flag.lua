-- Sets a flag for ttl ms, unless ttl is empty. Replies "1" if it is set, else "0".
local function op(key, ttl)
  if ttl ~= '' then call('SET', key, 'ow1', 'PX', ttl) end
  return tostring(call('EXISTS', key))
end
