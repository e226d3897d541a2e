-- Undoes an attempt's claim, whether it has landed or has yet to.
local function op(key, attempt)
  local holder, marks = read(key)
  if holder == attempt then holder = NOBODY end
  return write(key, holder, mark(marks, attempt))
end
