-- list makes one reply of several strings: each has its length and a colon in front.
local function list(items)
  local parts = {}
  for i, item in ipairs(items) do parts[i] = #item .. ':' .. item end
  return table.concat(parts)
end

