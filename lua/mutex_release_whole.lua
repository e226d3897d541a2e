-- The common case of lock_release.lua: each lock is its caller's, and nobody waits.
local function whole(n, tombstone, waiter, _, heir)
  if tombstone .. waiter .. heir ~= '' or call('EXISTS', unpack(column(2, n))) > 0 then return nil end
  local keys, args = column(1, n), ARGV
  local holders = get_all(keys)
  for i = 1, n do
    if holders[i] ~= args[i + 1] then return nil end
  end
  call('DEL', unpack(keys))
  return '+'
end
