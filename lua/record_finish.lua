-- Stores a done record for ttl ms. Replies "+", or "-" if the run was taken
-- over or resolved. A lapsed lease is no obstacle, nor is a record that Redis
-- has lost: the effect happened, and it is better known than not.
local function op(key, done, ttl)
  local attempt = sub(done, 5, 16)
  if call('GETRANGE', key, '0', '15') ~= 'ow1r' .. attempt then
    local r = parse(call('GET', key))
    local lost = not r.attempt and not marked(r.marks, attempt)
    if r.attempt ~= attempt and not lost then return '-' end
    if r.state == 'w' then wake(key) end
  end
  call('SET', key, done, 'PX', ttl)
  return '+'
end
