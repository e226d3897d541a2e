-- A tombstone is the 12-byte ID of an attempt that is over. A copy of its command
-- may still be on the wire, and must do nothing when it lands. Tombstones end the
-- value that they protect, since a second key would stall while a slot moves.

local TOMBSTONE_TTL = '120000' -- ms that a key lives for its tombstones alone

-- has and add work on a list of 12-byte IDs.
local function has(list, id)
  return string.find(list, id, 1, true) ~= nil
end

-- add keeps the newest 512, a whole batch.
local function add(list, id)
  if has(list, id) then return list end
  return id .. sub(list, 1, 511 * 12)
end

