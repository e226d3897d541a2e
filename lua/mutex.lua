-- A mutex is redsync's: a random value under its name, with an expiry.
-- semaphore.lua has the same functions.

local SHARED = false

local function holds(key, value)
  return call('GET', key) == value
end

-- left is the ms of a holder's lease.
local function left(key)
  return call('PTTL', key)
end

-- busy_for returns nil if there is room for value, and else the ms until there may be.
local function busy_for(key)
  local ms = call('PTTL', key)
  return ms ~= -2 and ms or nil
end

-- take adds a holder if there is room.
local function take(key, value, lease)
  return call('SET', key, value, 'NX', 'PX', lease)
end

-- put adds a holder, or sets its lease.
local function put(key, value, lease)
  call('SET', key, value, 'PX', lease)
end

local function drop(key, value)
  return holds(key, value) and call('DEL', key) == 1
end

-- holders returns the limit, and each holder's value and the ms of its lease.
local function holders(key)
  local value = call('GET', key)
  return value and { '1', value, digits(left(key)) } or { '1' }
end

