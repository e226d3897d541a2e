-- Replaces a done record's outcome, or removes an unknown run's about. Replies "+";
-- "r" if the run is under way; or "-" if there is nothing to erase.
local function op(key, erased)
  if call('TYPE', key).ok ~= 'string' then return '-' end
  local start = call('GETRANGE', key, '0', '65535')
  local ours, r = pcall(parse, key, start)
  if not ours or not r.attempt or r.state == 'c' then return '-' end

  if r.state == 'd' then
    call('SET', key, sub(start, 1, DONE_HEAD) .. erased, 'KEEPTTL')
    return '+'
  end
  if not in_doubt(r) then return 'r' end
  r.about = ''
  return write(key, r)
end
