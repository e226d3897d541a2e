-- Puts a quorum's lock back on a server that lacks it, unless it has been released.
local function op(key, queue, value, lease)
  if not call('ZSCORE', queue, value) then call('SET', key, value, 'NX', 'PX', lease) end
  return '+'
end
