-- Uncounts a token that nobody was told of, whether it has landed or has yet to.
local function op(count_key, key)
  local count = tonumber(call('GET', count_key) or 0)
  if parse(key, call('GET', key)).state == 'i' and count > 0 then call('SET', count_key, digits(count - 1), 'KEEPTTL') end
  return write(key, parse(key, nil), TOMBSTONE_TTL)
end
