-- Frees a guard, whoever holds it. The caller's own attempt gets a tombstone too,
-- so that a resend does not free the guard of whoever came next.
local function op(key, attempt)
  local holder, tombstones = read(key)
  if has(tombstones, attempt) then return write(key, holder, tombstones) end
  if holder ~= NOBODY then tombstones = add(tombstones, holder) end
  return write(key, NOBODY, add(tombstones, attempt))
end
