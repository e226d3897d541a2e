-- Uncounts an attempt, whether it has landed or has yet to.
local op = add_tombstone
