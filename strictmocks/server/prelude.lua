-- The globals that Redis gives a script. Returns a function that compiles one.
local host, bit_library = ...
local concat, format, gsub = table.concat, string.format, string.gsub
local host_call, null = host.call, host.null

local function protected_call(...)
  local reply, kind = host_call(...)
  if kind then return {[kind] = reply} end
  return reply
end

local function call(...)
  local reply, kind = host_call(...)
  if not kind then return reply end
  if kind == "err" then error(reply, 0) end
  return {ok = reply}
end

local escapes = {
  ['"'] = '\\"', ["\\"] = "\\\\", ["/"] = "\\/",
  ["\b"] = "\\b", ["\f"] = "\\f", ["\n"] = "\\n", ["\r"] = "\\r", ["\t"] = "\\t",
}
for byte = 0, 127 do
  local char = string.char(byte)
  if (byte < 32 or byte == 127) and not escapes[char] then escapes[char] = format("\\u%04x", byte) end
end

-- The highest index, if every key is a positive whole number.
local function array_length(value)
  local highest, count = 0, 0
  for key in pairs(value) do
    if type(key) ~= "number" or key < 1 or key % 1 ~= 0 then return 0 end
    count = count + 1
    if key > highest then highest = key end
  end
  if highest > 10 and highest > 2 * count then
    error("Cannot serialise table: excessively sparse array", 0)
  end
  return highest
end

local function encode(value)
  local kind = type(value)
  if kind == "string" then return '"' .. gsub(value, '[%c"\\/]', escapes) .. '"' end
  if kind == "boolean" then return tostring(value) end
  if kind == "number" then
    if value - value ~= 0 then error("Cannot serialise number: must not be NaN or Inf", 0) end
    return format("%.14g", value)
  end
  if value == nil or value == null then return "null" end
  if kind ~= "table" then error("Cannot serialise " .. kind .. ": type not supported", 0) end
  local parts, length = {}, array_length(value)
  if length > 0 then
    for index = 1, length do parts[index] = encode(value[index]) end
    return "[" .. concat(parts, ",") .. "]"
  end
  for key, item in pairs(value) do
    parts[#parts + 1] = encode(tostring(key)) .. ":" .. encode(item)
  end
  return "{" .. concat(parts, ",") .. "}"
end

collectgarbage("setpause", 400)  -- the heap is small, and every call makes garbage

bit = bit_library
cjson = {encode = encode, decode = host.decode_json, null = null}
cmsgpack = {pack = host.pack, unpack = host.unpack}
redis = {
  call = call,
  pcall = protected_call,
  sha1hex = host.sha1hex,
  error_reply = function(text) return {err = text} end,
  status_reply = function(text) return {ok = text} end,
  log = function() end,
  replicate_commands = function() return true end,
  LOG_DEBUG = 0, LOG_VERBOSE = 1, LOG_NOTICE = 2, LOG_WARNING = 3,
}

local globals = setmetatable({}, {
  __index = function(_, name)
    error("Script attempted to access nonexistent global variable '" .. tostring(name) .. "'", 2)
  end,
})
for name, value in pairs(_G) do globals[name] = value end
local read_only_globals = setmetatable({}, {
  __index = globals,
  __newindex = function() error("Attempt to modify a readonly table", 2) end,
})

return function(source)
  local body, problem = loadstring(source, "@user_script")
  if not body then error("Error compiling script (new function): " .. problem, 0) end
  setfenv(body, read_only_globals)
  return function(keys, argv)
    globals.KEYS, globals.ARGV = keys, argv
    return (body())
  end
end
