-- Frees a guard, whoever holds it. The caller's own attempt is marked too, so
-- that a resend does not free the guard of whoever came next.
local function op(key, attempt)
  local holder, marks = read(key)
  if marked(marks, attempt) then return write(key, holder, marks) end
  if holder ~= NOBODY then marks = mark(marks, holder) end
  return write(key, NOBODY, mark(marks, attempt))
end
