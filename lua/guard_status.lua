-- Replies "held" or "free".
local function op(key)
  return read(key) == NOBODY and 'free' or 'held'
end
