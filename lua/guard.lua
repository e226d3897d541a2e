-- A guard is "ow1g", the attempt that holds it (12 bytes), and tombstones.

local TAG, NOBODY = 'ow1g', '------------'

-- read returns a guard's holder and tombstones.
local function read(key)
  local value = call('GET', key)
  if not value then return NOBODY, '' end
  if sub(value, 1, 4) ~= TAG or #value < 16 then error('FOREIGN') end
  return sub(value, 5, 16), sub(value, 17)
end

-- write stores a guard. A held one keeps its expiry.
local function write(key, holder, tombstones)
  if holder == NOBODY then
    call('SET', key, TAG .. holder .. tombstones, 'PX', TOMBSTONE_TTL)
  else
    call('SET', key, TAG .. holder .. tombstones, 'KEEPTTL')
  end
  return '+'
end

