-- Uncounts an attempt, whether it has landed or has yet to.
local function op(key, attempt, per, weight)
  for unit = 2, tonumber(weight) do call('ZREM', key, attempt .. unit) end
  return add_tombstone(key, attempt, per)
end
