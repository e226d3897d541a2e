-- Undoes an attempt's claim, whether it has landed or has yet to.
local function op(key, attempt)
  local holder, tombstones = read(key)
  if holder == attempt then holder = NOBODY end
  return write(key, holder, add(tombstones, attempt))
end
