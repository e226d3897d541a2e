-- A mark is the 12-byte ID of an attempt that is over. A copy of its command
-- may still be on the wire, and must do nothing when it lands. Marks end the
-- value that they protect, since a second key would stall while a slot moves.

local MARK_TTL = '120000' -- ms that a key lives for its marks alone

local function marked(marks, attempt)
  return string.find(marks, attempt, 1, true) ~= nil
end

-- mark keeps the newest 512, a whole batch.
local function mark(marks, attempt)
  if marked(marks, attempt) then return marks end
  return attempt .. sub(marks, 1, 511 * 12)
end

