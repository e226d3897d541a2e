-- Reads a record, but a done one only up to byte last ("-1" for all of it). Replies with the
-- ms that its key has left, a space, and "f", "i", or what a refused claim gets and its about.
-- A foreign value is "?" and no error, so that a scan goes on past it.
local function op(key, last)
  local ttl = call('PTTL', key)
  if ttl == -2 then return '0 f' end
  if call('TYPE', key).ok ~= 'string' then return '?' end

  local value = call('GETRANGE', key, '0', last)
  if sub(value, 1, 4) ~= 'ow1d' then value = call('GETRANGE', key, '0', '65535') end
  local ours, r = pcall(parse, key, value)
  if not ours then return '?' end
  if r.state == 'i' and r.expiry ~= NO_EXPIRY then
    ttl = math.min(ttl, r.expiry - math.floor(now() / 1000))
    if ttl < 0 then return '0 f' end
  end
  if r.state ~= 'd' then value = r.attempt and describe(r) .. ' ' .. r.about or r.state end
  return digits(ttl) .. ' ' .. value
end
