-- For wrk: sends the body in a file, and counts answers that lack a mark. Arguments: BODY_FILE MARK
local threads = {}

function setup(thread) table.insert(threads, thread) end

function init(args)
  wrk.method, wrk.body, mark, wrong = "POST", io.open(args[1], "rb"):read("*a"), args[2], 0
end

function response(status, headers, body)
  if status ~= 200 or not body:find(mark, 1, true) then wrong = wrong + 1 end
end

function done(summary, latency)
  local errors = summary.errors
  local wrong = threads[1]:get("wrong") + errors.connect + errors.read + errors.write + errors.timeout
  print(summary.requests, summary.duration / 1e6, latency:percentile(50) / 1e6, wrong)
end
