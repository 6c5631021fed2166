openapi: 3.1.0
info:
  title: perfmote-collector
  version: "1"
  description: |
    Takes batches from boxes, and answers the queries of `perfmote-collector query`, whose flags are the parameters
    here. Each query lists those that apply to it. An error's body is one line of text that names the cause.

    With `format=json`, the body has one JSON object a line, and the schema is that of one line. Later versions may
    add fields. A load is for one device, in its `unit`: `cores` kept busy for a clock, else events `per_second`.
    What a table would end with, such as the time that it covers, comes with other formats in the header `Perfmote-Note`.
servers:
  - url: http://127.0.0.1:7650
security: [{}, { token: [] }, { certificate: [] }, { password: [] }]

paths:
  /:
    get:
      operationId: page
      summary: The web page
      security: []
      responses:
        "200": { description: The page., content: { text/html: {} } }
        "403": { $ref: "#/components/responses/Forbidden" }
  /healthz:
    get:
      operationId: liveness
      summary: Whether the server runs
      security: []
      responses:
        "200": { description: "`ok`.", content: { text/plain: {} } }
  /metrics:
    get:
      operationId: metrics
      summary: The collector's health, and the devices' latest counters, for Prometheus
      description: |
        `perfmote_collector_` is followed by `requests_total{route,code}`, `request_seconds_total{route}`,
        `batches_stored_total`, `batches_repeated_total`, `stored_bytes_total`, `commits_total`, `failed_commits_total`,
        `waiting_posts`, `waiting_queries`, `running_queries`, `held_bytes`, `waiting_answer_bytes`, `connections`,
        `connections_limit`, `abandoned_queries_total` (their code is 499), `store_bytes` (with SQLite),
        `cpu_seconds_total`, `resident_bytes`, `start_time_seconds` or `build_info{version}`. Each has a HELP line.

        `perfmote_device_`, with the label `device`, is followed by one of these:

        - The box: `info{arch,kernel,agent_version,label_KEY}`, `last_seen_timestamp_seconds`. A label's key is in lower
          case, with `_` for anything but letters and digits.

        - The agent, since it started: `samples_total`, `samples_dropped_total{reason}`, `agent_cpu_seconds_total`,
          `agent_memory_peak_bytes`, `agent_memory_budget_bytes`, `spool_bytes`, `rate_divisor`.

        - Counters, over the latest interval: `event_rate{scope,subject,event}`, `metric{scope,subject,metric,pmu}`, and
          `coverage_ratio` for each. A BPF program also has `tag` and `table`.

        - Vitals: `cpu_load`, `irq_load`, `softirq_load`, `steal_load`, `memory_available_bytes`, `memory_size_bytes`,
          `slab_bytes`, `cpu_pressure_ratio`, `memory_pressure_ratio`, `io_pressure_ratio`, `conntrack_fill_ratio`,
          `temperature_celsius`, `cpu_frequency_hertz`.

        - The network: `packet_rate`, `interface_packet_rate{interface,direction}`, `packet_cost_seconds{stage}`,
          `drop_rate`, `drop_reason_rate{reason,interface,function}`.

        - Memory: `process_resident_bytes{process}`, `cgroup_resident_bytes{cgroup}`, `oom_kills_total`.

        - Other series: `series_rate{series,subject,unit}`, `series_level{series,subject,unit}`.

        What was not measured has no series. A device that has been silent for five minutes and two intervals keeps only
        `info` and `last_seen_timestamp_seconds`. Devices past `limit` count in `scrape_omitted_devices`, and `devices`
        counts all. A device has up to 200 series each of counters, of drops, and of interfaces and processes; the rest
        count in `scrape_omitted_series`. Labels are cut to 16, and values to 256 bytes.
      security: [{}, { token: [] }, { certificate: [] }]
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - { name: from, in: query, description: Devices heard of since then., schema: { type: string, default: 24h }, example: 1h }
        - { name: limit, in: query, description: The most devices; 0 is all., schema: { type: integer, minimum: 0, default: 0 }, example: 5 }
      responses:
        "200": { description: Prometheus's text format., content: { text/plain: {} } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }
  /v1/batches:
    post:
      operationId: batches
      summary: Store batches, together or not at all
      security: [{}, { token: [] }, { certificate: [] }]
      parameters:
        - name: Perfmote-Clock
          in: header
          description: "`BOOT_ID UPTIME_NS WALL_NS`: what the box's clocks read as it sends."
          schema: { type: string }
      requestBody:
        description: Batches, back to back, as wire-format.md describes them.
        required: true
        content: { application/octet-stream: {} }
      responses:
        "200": { description: Durable. The body is a `perfmote.v1.Acknowledgement`., content: { application/x-protobuf: {} } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "413": { description: Past a limit of size., content: { text/plain: {} } }
        "429": { $ref: "#/components/responses/Busy" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/devices:
    get:
      operationId: devices
      summary: "Each box, as its latest selected run describes it"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - { name: format, in: query, schema: { enum: [top, json], default: top } }
      responses:
        "200":
          description: The answer, in the format that was asked for.
          content:
            text/plain: {}
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Device" } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/labels:
    get:
      operationId: labels
      summary: "Every label that a selected run has"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - { name: format, in: query, schema: { enum: [top, json], default: top } }
      responses:
        "200":
          description: The answer, in the format that was asked for.
          content:
            text/plain: {}
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Label" } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/fleet:
    get:
      operationId: fleet
      summary: "Each box's load and losses"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/event"
        - $ref: "#/components/parameters/limit"
        - { name: sort, in: query, schema: { enum: [device, load, losses] }, example: load }
        - { name: by, in: query, schema: { type: string }, example: firmware, description: "A line for each value of this label." }
        - { name: format, in: query, schema: { enum: [top, json], default: top } }
      responses:
        "200":
          description: The answer, in the format that was asked for.
          content:
            text/plain: {}
            application/x-ndjson: { schema: { anyOf: [$ref: "#/components/schemas/Load", $ref: "#/components/schemas/LabelLoad"] } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/profile:
    get:
      operationId: profile
      summary: "Where the CPU time went"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/seconds"
        - $ref: "#/components/parameters/process"
        - $ref: "#/components/parameters/pid"
        - $ref: "#/components/parameters/comm"
        - $ref: "#/components/parameters/cgroup"
        - $ref: "#/components/parameters/cpu"
        - $ref: "#/components/parameters/context"
        - $ref: "#/components/parameters/state"
        - $ref: "#/components/parameters/event"
        - $ref: "#/components/parameters/program"
        - $ref: "#/components/parameters/function"
        - $ref: "#/components/parameters/idle"
        - $ref: "#/components/parameters/lines"
        - $ref: "#/components/parameters/weight"
        - $ref: "#/components/parameters/samples"
        - $ref: "#/components/parameters/limit"
        - { name: format, in: query, schema: { enum: [top, json, folded, pprof, flame, html, svg], default: top } }
      responses:
        "200":
          description: The answer, in the format that was asked for.
          content:
            text/plain: {}
            text/html: {}
            image/svg+xml: {}
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Stack" } }
            application/json: { schema: { $ref: "#/components/schemas/Flame" } }
            application/octet-stream: {}
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/diff:
    get:
      operationId: diff
      summary: "What changed from a base to the selection, for the same device time"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/process"
        - $ref: "#/components/parameters/pid"
        - $ref: "#/components/parameters/comm"
        - $ref: "#/components/parameters/cgroup"
        - $ref: "#/components/parameters/cpu"
        - $ref: "#/components/parameters/context"
        - $ref: "#/components/parameters/state"
        - $ref: "#/components/parameters/samples"
        - $ref: "#/components/parameters/event"
        - $ref: "#/components/parameters/program"
        - $ref: "#/components/parameters/function"
        - $ref: "#/components/parameters/idle"
        - $ref: "#/components/parameters/base-device"
        - $ref: "#/components/parameters/base-label"
        - $ref: "#/components/parameters/base-from"
        - $ref: "#/components/parameters/base-to"
        - $ref: "#/components/parameters/base-rest"
        - $ref: "#/components/parameters/lines"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/per"
        - { name: format, in: query, schema: { enum: [top, json, folded, flame, html, svg], default: top } }
      responses:
        "200":
          description: The answer, in the format that was asked for.
          content:
            text/plain: {}
            text/html: {}
            image/svg+xml: {}
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Difference" } }
            application/json: { schema: { $ref: "#/components/schemas/Flame" } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/verdict:
    get:
      operationId: verdict
      summary: "Whether the selection costs more than the base"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/process"
        - $ref: "#/components/parameters/pid"
        - $ref: "#/components/parameters/comm"
        - $ref: "#/components/parameters/cgroup"
        - $ref: "#/components/parameters/cpu"
        - $ref: "#/components/parameters/context"
        - $ref: "#/components/parameters/state"
        - $ref: "#/components/parameters/event"
        - $ref: "#/components/parameters/program"
        - $ref: "#/components/parameters/function"
        - $ref: "#/components/parameters/idle"
        - $ref: "#/components/parameters/base-device"
        - $ref: "#/components/parameters/base-label"
        - $ref: "#/components/parameters/base-from"
        - $ref: "#/components/parameters/base-to"
        - $ref: "#/components/parameters/base-rest"
        - $ref: "#/components/parameters/threshold"
        - $ref: "#/components/parameters/lines"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/per"
        - { name: format, in: query, schema: { enum: [top, json], default: top } }
      responses:
        "200":
          description: The answer, in the format that was asked for.
          content:
            text/plain: {}
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Verdict" } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/outliers:
    get:
      operationId: outliers
      summary: "The boxes that do something else than the others"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/event"
        - $ref: "#/components/parameters/process"
        - $ref: "#/components/parameters/limit"
        - { name: format, in: query, schema: { enum: [top, json], default: top } }
      responses:
        "200":
          description: The answer, in the format that was asked for.
          content:
            text/plain: {}
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Outlier" } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/timeline:
    get:
      operationId: timeline
      summary: "The load over time"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/process"
        - $ref: "#/components/parameters/pid"
        - $ref: "#/components/parameters/comm"
        - $ref: "#/components/parameters/cgroup"
        - $ref: "#/components/parameters/cpu"
        - $ref: "#/components/parameters/context"
        - $ref: "#/components/parameters/state"
        - $ref: "#/components/parameters/event"
        - $ref: "#/components/parameters/program"
        - $ref: "#/components/parameters/function"
        - $ref: "#/components/parameters/idle"
        - $ref: "#/components/parameters/step"
        - { name: format, in: query, schema: { enum: [top, json], default: top } }
      responses:
        "200":
          description: The answer, in the format that was asked for.
          content:
            text/plain: {}
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Step" } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/counters:
    get:
      operationId: counters
      summary: "Counted events and metrics"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/cgroup"
        - $ref: "#/components/parameters/cpu"
        - $ref: "#/components/parameters/event"
        - $ref: "#/components/parameters/program"
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/per-cpu"
        - $ref: "#/components/parameters/step"
        - { name: format, in: query, schema: { enum: [top, json], default: top } }
      responses:
        "200":
          description: The answer, in the format that was asked for.
          content:
            text/plain: {}
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Counter" } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/series:
    get:
      operationId: series
      summary: "Numbers that boxes measure over time"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/event"
        - $ref: "#/components/parameters/step"
        - { name: format, in: query, schema: { enum: [top, json], default: top } }
      responses:
        "200":
          description: The answer, in the format that was asked for.
          content:
            text/plain: {}
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Series" } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/packets:
    get:
      operationId: packets
      summary: "Packets received, and the CPU time that each cost"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/process"
        - $ref: "#/components/parameters/pid"
        - $ref: "#/components/parameters/comm"
        - $ref: "#/components/parameters/cgroup"
        - $ref: "#/components/parameters/event"
        - $ref: "#/components/parameters/cpu"
        - $ref: "#/components/parameters/pooled"
        - { name: format, in: query, schema: { enum: [top, json], default: top } }
      responses:
        "200":
          description: The answer, in the format that was asked for.
          content:
            text/plain: {}
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Packets" } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/drops:
    get:
      operationId: drops
      summary: "Dropped packets, by reason, interface and function"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/step"
        - $ref: "#/components/parameters/pooled"
        - $ref: "#/components/parameters/limit"
        - { name: format, in: query, schema: { enum: [top, json], default: top } }
      responses:
        "200":
          description: The answer, in the format that was asked for.
          content:
            text/plain: {}
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Drop" } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/processes:
    get:
      operationId: processes
      summary: "Load, resident memory and its growth"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/process"
        - $ref: "#/components/parameters/pid"
        - { name: scope, in: query, schema: { enum: [system, cgroup] }, example: cgroup, description: Cgroups in place of processes. }
        - { name: sort, in: query, schema: { enum: [growth, memory, load] }, example: load }
        - $ref: "#/components/parameters/limit"
        - { name: format, in: query, schema: { enum: [top, json], default: top } }
      responses:
        "200":
          description: The answer, in the format that was asked for.
          content:
            text/plain: {}
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Process" } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/vitals:
    get:
      operationId: vitals
      summary: "A box's own figures, for each batch or step. What it lacks is absent"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/step"
        - $ref: "#/components/parameters/pooled"
        - { name: format, in: query, schema: { enum: [top, json], default: top } }
      responses:
        "200":
          description: The answer, in the format that was asked for.
          content:
            text/plain: {}
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Vitals" } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/order:
    post:
      operationId: order
      summary: "Ask boxes for a closer look. It takes an operator's token"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - { name: for, in: query, required: true, schema: { type: string }, example: 2m }
        - { name: frequency, in: query, schema: { type: integer }, example: 499 }
        - { name: waits, in: query, schema: { type: string }, example: nginx }
        - { name: growth, in: query, schema: { type: string }, example: nginx }
        - { name: also-sample, in: query, schema: { type: string }, example: page-faults }
      responses:
        "200":
          description: It is stored
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Order" }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/delete:
    post:
      operationId: delete
      summary: "Remove a device's or a label's data for good. It takes an operator's token"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - { name: drop-tables, in: query, schema: { type: boolean }, example: true }
        - { name: "yes", in: query, schema: { type: boolean }, example: false, description: "Without it, nothing is deleted." }
      responses:
        "200":
          description: A line for each device.
          content:
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Deleted" } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/orders:
    get:
      operationId: orders
      summary: "Each order, and how far each box has got with it"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - { name: format, in: query, schema: { enum: [top, json], default: top } }
      responses:
        "200":
          description: The answer, in the format that was asked for.
          content:
            text/plain: {}
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Order" } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/events:
    get:
      operationId: events
      summary: "OOM kills, and cgroups and BPF programs that came and went"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/process"
        - $ref: "#/components/parameters/pid"
        - $ref: "#/components/parameters/comm"
        - $ref: "#/components/parameters/cgroup"
        - $ref: "#/components/parameters/program"
        - { name: format, in: query, schema: { enum: [top, json], default: top } }
      responses:
        "200":
          description: The answer, in the format that was asked for.
          content:
            text/plain: {}
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Event" } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/annotate:
    get:
      operationId: annotate
      summary: "The samples of a BPF program or a function, by line"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/process"
        - $ref: "#/components/parameters/pid"
        - $ref: "#/components/parameters/comm"
        - $ref: "#/components/parameters/cgroup"
        - $ref: "#/components/parameters/cpu"
        - $ref: "#/components/parameters/context"
        - $ref: "#/components/parameters/state"
        - $ref: "#/components/parameters/samples"
        - $ref: "#/components/parameters/event"
        - $ref: "#/components/parameters/program"
        - $ref: "#/components/parameters/function"
        - $ref: "#/components/parameters/idle"
        - $ref: "#/components/parameters/limit"
        - { name: format, in: query, schema: { enum: [top, json], default: top } }
      responses:
        "200":
          description: The answer, in the format that was asked for.
          content:
            text/plain: {}
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Line" } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/modules:
    get:
      operationId: modules
      summary: "The builds that have samples and no names"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/process"
        - $ref: "#/components/parameters/pid"
        - $ref: "#/components/parameters/comm"
        - $ref: "#/components/parameters/cgroup"
        - $ref: "#/components/parameters/cpu"
        - $ref: "#/components/parameters/context"
        - $ref: "#/components/parameters/state"
        - $ref: "#/components/parameters/event"
        - $ref: "#/components/parameters/program"
        - $ref: "#/components/parameters/function"
        - $ref: "#/components/parameters/idle"
        - $ref: "#/components/parameters/all"
        - $ref: "#/components/parameters/limit"
        - { name: format, in: query, schema: { enum: [top, json], default: top } }
      responses:
        "200":
          description: The answer, in the format that was asked for.
          content:
            text/plain: {}
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Module" } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/branches:
    get:
      operationId: branches
      summary: "Hot and badly predicted branches"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/process"
        - $ref: "#/components/parameters/pid"
        - $ref: "#/components/parameters/comm"
        - $ref: "#/components/parameters/cgroup"
        - $ref: "#/components/parameters/cpu"
        - $ref: "#/components/parameters/event"
        - $ref: "#/components/parameters/program"
        - $ref: "#/components/parameters/module"
        - $ref: "#/components/parameters/runs"
        - $ref: "#/components/parameters/sort"
        - $ref: "#/components/parameters/segments"
        - $ref: "#/components/parameters/limit"
        - { name: format, in: query, schema: { enum: [top, json, autofdo, bolt], default: top } }
      responses:
        "200":
          description: The answer, in the format that was asked for.
          content:
            text/plain: {}
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Branch" } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/health:
    get:
      operationId: health
      summary: "For each box: samples seen, stored and dropped, and what the agent cost"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - { name: format, in: query, schema: { enum: [top, json], default: top } }
      responses:
        "200":
          description: The answer, in the format that was asked for.
          content:
            text/plain: {}
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Health" } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }
  /api/v1/losses:
    get:
      operationId: losses
      summary: "What all the selected boxes have lost, in one line"
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - { name: format, in: query, schema: { enum: [top, json], default: top } }
      responses:
        "200":
          description: The answer, in the format that was asked for.
          content:
            text/plain: {}
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Losses" } }
        "400": { $ref: "#/components/responses/Wrong" }
        "401": { $ref: "#/components/responses/Unknown" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Unanswerable" }
        "429": { $ref: "#/components/responses/Busy" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Busy" }

components:
  securitySchemes:
    token: { type: http, scheme: bearer, description: A line of the collector's `--token-file`. }
    certificate: { type: mutualTLS }
    password: { type: http, scheme: basic, description: "For queries: any name, with a reader's token as its password." }

  responses:
    Wrong: { description: The request is malformed., content: { text/plain: {} } }
    Unknown: { description: "The credential is missing, unknown, expired or revoked.", content: { text/plain: {} } }
    Forbidden: { description: "The credential has another role or device, or a read names a `Host` that the collector was not given.", content: { text/plain: {} } }
    Unanswerable: { description: "The answer needs more than 512M, or the data does not allow it.", content: { text/plain: {} } }
    Failed: { description: The store could not be read., content: { text/plain: {} } }
    Busy:
      description: Overloaded, stopping, unable to write, or holding too many answers for slow readers.
      headers: { Retry-After: { schema: { type: integer } } }
      content: { text/plain: {} }

  parameters:
    device:
      { name: device, in: query, schema: { type: string }, example: edge-17,
        description: "One box." }
    label:
      { name: label, in: query, schema: { type: array, items: { type: string } }, example: [firmware=4.2],
        description: "Runs that have every one of these labels." }
    from:
      { name: from, in: query, schema: { type: string }, example: 2h,
        description: "RFC 3339, a date, seconds since 1970, or a duration such as 2h for that long ago." }
    to:
      { name: to, in: query, schema: { type: string }, example: now,
        description: "As from, or now." }
    comm:
      { name: comm, in: query, schema: { type: string }, example: nginx,
        description: "Threads of this name." }
    cgroup:
      { name: cgroup, in: query, schema: { type: string }, example: /,
        description: "A cgroup and those below it." }
    cpu:
      { name: cpu, in: query, schema: { type: integer, minimum: 0 }, example: 0,
        description: "One CPU." }
    context:
      { name: context, in: query, schema: { enum: [task, softirq, irq, unknown] }, example: task,
        description: "One context." }
    event:
      { name: event, in: query, schema: { type: string }, example: cpu-clock,
        description: "The event that drove sampling; or one counter, metric or series." }
    program:
      { name: program, in: query, schema: { type: string }, example: drop_unwanted_packets,
        description: "A BPF program, by name or tag." }
    function:
      { name: function, in: query, schema: { type: string }, example: main,
        description: "Stacks through this function; the one to annotate." }
    idle:
      { name: idle, in: query, schema: { type: boolean }, example: true,
        description: "Also samples that are nothing but the idle loop." }
    lines:
      { name: lines, in: query, schema: { type: boolean }, example: true,
        description: "Tells frames apart by file and line." }
    weight:
      { name: weight, in: query, schema: { type: boolean }, example: true,
        description: "Counts summed periods, even where all periods are equal." }
    samples:
      { name: samples, in: query, schema: { type: boolean }, example: false,
        description: "Counts samples, whatever their periods." }
    limit:
      { name: limit, in: query, schema: { type: integer, minimum: 0, default: 50 }, example: 10,
        description: "Lines in a table; 0 is all." }
    base-device:
      { name: base-device, in: query, schema: { type: string }, example: edge-17,
        description: "The base is this box." }
    base-label:
      { name: base-label, in: query, schema: { type: array, items: { type: string } }, example: [firmware=4.1],
        description: "The base has these values in place of those of label." }
    base-from:
      { name: base-from, in: query, schema: { type: string }, example: 4h,
        description: "The base has a range of its own, from this time." }
    base-to:
      { name: base-to, in: query, schema: { type: string }, example: now,
        description: "The base has a range of its own, up to this time." }
    base-rest:
      { name: base-rest, in: query, schema: { type: boolean }, example: true,
        description: "The base is all the selected boxes but device." }
    threshold:
      { name: threshold, in: query, schema: { type: number, default: 5 }, example: 3,
        description: "The increase that is too much, in percent." }
    seconds:
      { name: seconds, in: query, schema: { type: integer }, example: 3600,
        description: "From that long ago, unless from is given." }
    step:
      { name: step, in: query, schema: { type: string }, example: 5m,
        description: "A line for each step of this length, 1s or more." }
    scope:
      { name: scope, in: query, schema: { enum: [system, cgroup, bpf] }, example: system,
        description: "One scope." }
    per-cpu:
      { name: per-cpu, in: query, schema: { type: boolean }, example: true,
        description: "Each CPU in place of the box." }
    all:
      { name: all, in: query, schema: { type: boolean }, example: true,
        description: "Also the modules that have their names." }
    module:
      { name: module, in: query, schema: { type: string }, example: nginx,
        description: "Branches in this file, by name or build id." }
    runs:
      { name: runs, in: query, schema: { type: boolean }, example: true,
        description: "The straight runs between branches, in place of the edges." }
    sort:
      { name: sort, in: query, schema: { enum: [count, mispredicted, cycles] }, example: cycles,
        description: "The order." }
    segments:
      { name: segments, in: query, schema: { type: string }, example: "0:400000:5e8",
        description: "Where the module is loaded, for autofdo and bolt; see measuring.md." }
    process:
      { name: process, in: query, schema: { type: string }, example: nginx,
        description: "Every thread of the processes with this name." }
    pid:
      { name: pid, in: query, schema: { type: integer, minimum: 1 }, example: 1,
        description: "Every thread of this process." }
    pooled:
      { name: pooled, in: query, schema: { type: boolean }, example: true,
        description: "All the devices together, with a null `device`. Amounts are added, and levels and rates are means." }
    per:
      { name: per, in: query, schema: { type: string }, example: packet,
        description: "Divides by packet, run or a counted event, in place of time. The `unit` is then `ns_per_unit` or `per_unit`." }
    state:
      { name: state, in: query, schema: { enum: [sleeping, disk, runnable] }, example: sleeping,
        description: "Only these waits" }

  schemas:
    Time: { type: string, format: date-time }
    Covers: { description: "Only if what was read reaches outside the range.", type: string, format: date-time }
    Counts: { type: object, additionalProperties: { type: integer } }
    Unit: { enum: [cores, threads, bytes, per_second, ns_per_unit, per_unit] }
    Sides: { description: "The selection's, then for diff the base's.", type: array, items: { type: integer }, minItems: 1, maxItems: 2 }
    Streams:
      description: "By event, where several were sampled."
      type: object
      additionalProperties:
        type: object
        required: [samples_seen, samples_stored, samples_dropped, dropped]
        properties:
          samples_seen: { type: integer }
          samples_stored: { type: integer }
          samples_dropped: { type: integer }
          dropped: { $ref: "#/components/schemas/Counts" }
    Device:
      description: |
        From the box's latest selected batch. `limitations` has the codes of configuration.md.
      type: object
      required: [device, labels, arch, kernel, agent_version, limitations, last_seen, time_uncertain]
      properties:
        device: { type: string }
        labels: { type: object, additionalProperties: { type: string } }
        arch: { type: string }
        kernel: { type: string }
        agent_version: { type: string }
        limitations: { type: array, items: { type: string } }
        last_seen: { $ref: "#/components/schemas/Time" }
        time_uncertain: { type: boolean }
    Label:
      description: |
        The times say when a run first and last had the label, and may lie outside the range.
      type: object
      required: [key, value, devices, first_seen, last_seen]
      properties:
        key: { type: string }
        value: { type: string }
        devices: { type: integer }
        first_seen: { $ref: "#/components/schemas/Time" }
        last_seen: { $ref: "#/components/schemas/Time" }
    Load:
      description: |
        A line of `fleet`. `load` is from the end of the range, and absent if the box was not sampled then. `device_ns`
        is the time that was sampled, and `lost_ns` the CPU time whose samples the kernel dropped. The rest is as in
        Health.
      type: object
      required: [device, samples_seen, samples_dropped, batches_missing, events_dropped, runs_unclean]
      properties:
        device: { type: string }
        samples_seen: { type: integer }
        samples_dropped: { type: integer }
        batches_missing: { type: integer }
        events_dropped: { type: integer }
        runs_unclean: { type: integer }
        load: { type: number }
        unit: { $ref: "#/components/schemas/Unit" }
        event: { type: string }
        device_ns: { type: integer }
        lost_ns: { type: integer }
        covers_from: { $ref: "#/components/schemas/Covers" }
        covers_to: { $ref: "#/components/schemas/Covers" }
        runs_silent: { type: integer }
    Losses:
      description: |
        The fields of Health, summed over the selected boxes.
      type: object
      required: [devices, devices_with_losses, dropped, samples_seen, samples_dropped, batches_missing,
        events_dropped, runs_unclean]
      properties:
        devices: { type: integer }
        devices_with_losses: { type: integer }
        streams: { $ref: "#/components/schemas/Streams" }
        events_dropped_by: { $ref: "#/components/schemas/Counts" }
        dropped: { $ref: "#/components/schemas/Counts" }
        samples_seen: { type: integer }
        samples_dropped: { type: integer }
        batches_missing: { type: integer }
        events_dropped: { type: integer }
        runs_unclean: { type: integer }
        covers_from: { $ref: "#/components/schemas/Covers" }
        covers_to: { $ref: "#/components/schemas/Covers" }
        runs_silent: { type: integer }
    Stack:
      description: |
        `stack` starts at the root, its last `kernel_frames` are the kernel's, and `module` is the leaf's. `weight` is
        the summed periods. Waits have a `state`. With `lines`, each of `frames` has `function`, `module`, `offset`,
        `file`, `line` and `inlined`. With the agent's `--sample-metric`, `counters` and `metrics` have what was counted
        since the sample before. Only the first 16 short-lived processes of one name in a batch, or 64 in a roll-up,
        keep their `pid`. A replayed capture may have a null `cpu`, and the `comm` `:TID`. In growth, `[other stacks]`
        has the pages whose stacks found no room.
      type: object
      required: [comm, cgroup, cpu, context, event, stack, kernel_frames, module, samples, weight]
      properties:
        state: { type: string }
        process: { type: string }
        pid: { type: [integer, "null"] }
        comm: { type: string }
        cgroup: { type: string }
        cpu: { type: [integer, "null"] }
        context: { enum: [task, softirq, irq, unknown] }
        event: { type: string }
        stack: { type: array, items: { type: string } }
        kernel_frames: { type: integer }
        module: { type: string }
        samples: { type: integer }
        weight: { type: integer }
        frames: { type: array, items: { type: object } }
        counters: { $ref: "#/components/schemas/Counts" }
        metrics: { type: object, additionalProperties: { type: number } }
    Difference:
      description: |
        One function. `self` is its own load, `total` includes its callees, and `base_` marks the base's. `change` is a
        fraction of the base's whole cost, `low` and `high` bound its 95% interval, and `significant` says that it
        stands out from the noise.
      type: object
      required: [function, module, kind, event, unit, self_change, self, base_self, total_change, total, base_total,
        samples, base_samples]
      properties:
        per: { type: string }
        function: { type: string }
        module: { type: string }
        kind: { enum: [process, user, kernel, bpf] }
        event: { type: string }
        unit: { $ref: "#/components/schemas/Unit" }
        self_change: { type: number }
        self: { type: number }
        base_self: { type: number }
        total_change: { type: number }
        total: { type: number }
        base_total: { type: number }
        samples: { type: integer }
        base_samples: { type: integer }
        change: { type: number }
        low: { type: number }
        high: { type: number }
        significant: { type: boolean }
    Flame:
      type: object
      required: [event, unit, sides, frames, nodes, nodes_omitted, choices]
      properties:
        per: { type: string }
        event: { type: string }
        unit: { $ref: "#/components/schemas/Unit" }
        sides: { type: array, items: { $ref: "#/components/schemas/Side" } }
        frames: { type: array, items: { $ref: "#/components/schemas/Frame" } }
        nodes:
          description: "Each is its parent (-1 for the root, else an earlier node), its frame, and a weight for each side."
          type: array
          maxItems: 20000
          items: { type: array, items: { type: integer }, minItems: 3, maxItems: 4 }
        nodes_omitted: { type: integer }
        choices:
          description: The heaviest values of process, comm, cgroup, cpu and event.
          type: object
          additionalProperties: { type: array, items: { type: string } }
        change: { type: number }
        low: { type: number }
        high: { type: number }
        significant: { type: boolean }
        until: { $ref: "#/components/schemas/Time" }
        programs: { type: array, items: { type: object }, description: "The name, tag, table and load of each BPF program." }
    Side:
      type: object
      required: [devices, device_ns, samples, weight, rate]
      properties:
        units: { type: number }
        devices: { type: integer }
        device_ns: { type: integer }
        samples: { type: integer }
        weight: { type: integer }
        rate: { type: number }
        lost_ns: { type: integer }
        covers_from: { $ref: "#/components/schemas/Covers" }
        covers_to: { $ref: "#/components/schemas/Covers" }
        runs: { type: integer }
        groups: { type: integer }
        samples_dropped: { type: integer }
    Frame:
      type: object
      required: [name, module, kind, self, total, samples]
      properties:
        name: { type: string }
        program: { type: string, description: "The BPF program that it is part of: its name, or else its tag." }
        module: { type: string }
        kind: { enum: [process, user, kernel, bpf] }
        self: { $ref: "#/components/schemas/Sides" }
        total: { $ref: "#/components/schemas/Sides" }
        samples: { $ref: "#/components/schemas/Sides" }
        change: { type: number }
        low: { type: number }
        high: { type: number }
        significant: { type: boolean }
    Step:
      description: |
        `time` is the step's start, and `user`, `kernel`, `softirq` and `irq` are the parts of `load`. Without `step`
        there are up to about 400 lines. If `step` is shorter than the batches and no filter but `cpu` chooses among
        samples, the lines come from the kernel's own account of each second, which roll-ups lack. `event` is then
        `busy`, `samples` and the parts are null, `busiest` is the fullest CPU's share in any second, and for one box at
        1s `cpus` has each CPU's share.
      type: object
      required: [time, span_ns, device_ns, event, unit, samples, load, user, kernel, softirq, irq]
      properties:
        busiest: { type: number }
        cpus: { type: array, items: { type: [number, "null"] } }
        time: { $ref: "#/components/schemas/Time" }
        span_ns: { type: integer }
        device_ns: { type: integer }
        event: { type: string }
        unit: { $ref: "#/components/schemas/Unit" }
        samples: { type: [integer, "null"] }
        load: { type: number }
        user: { type: [number, "null"] }
        kernel: { type: [number, "null"] }
        softirq: { type: [number, "null"] }
        irq: { type: [number, "null"] }
        lost_ns: { type: integer }
        time_uncertain: { type: boolean }
    Counter:
      description: |
        One event or metric over an interval or step that ends at `time`. It was counted for `span_ns`, and not for
        `gap_ns`. `subject` is empty for the box, a cgroup's path (`[cgroup ID]` if unknown), or a BPF program's name. A
        cgroup's line is its own count, and the filter `cgroup` sums a subtree. `value` is the raw count, `scaled` the
        estimate for all of `enabled_ns`, and `coverage` is `running_ns` over `enabled_ns`. `status` is `counts_nothing`
        if a hardware event has never counted, and `implausible` if it gave an impossible metric. A metric has a line
        for each kind of core, `pmu`, unless it is out of range, divides by zero or uses an event that counts nothing.

        For a BPF program, `overhead_per_run` is what a program that does nothing would count. `value` includes it, and
        `per_run` and `scaled` do not. `runs` are those that were measured, and `coverage` includes their share of all
        runs. Programs that are alike in name, instructions and source are added up. Those that did not run, and the
        agent's own `perfmote_*`, are absent.
      type: object
      required: [device, time, span_ns, scope, subject, value, coverage]
      properties:
        device: { type: string }
        time: { $ref: "#/components/schemas/Time" }
        span_ns: { type: integer }
        scope: { enum: [system, cgroup, bpf] }
        subject: { type: string }
        value: { type: number }
        coverage: { type: number }
        cpu: { type: integer }
        event: { type: string }
        enabled_ns: { type: integer }
        running_ns: { type: integer }
        scaled: { type: integer }
        status: { enum: [ok, counts_nothing, implausible] }
        metric: { type: string }
        pmu: { type: string }
        runs: { type: integer }
        per_run: { type: number }
        overhead_per_run: { type: number }
        gap_ns: { type: integer }
        tag: { type: string }
        table: { type: [string, "null"] }
    Series:
      description: |
        `time` is the end, and `subject` is empty for the whole box. With the rule `add`, `value` is a sum and has
        `per_second`. With `gauge` it is a mean over time, and with `latest` the last; both have `least` and `most`. The
        series behind other kinds, such as `rx_packets`, are listed only if `event` names one.
      type: object
      required: [device, time, series, subject, unit, rule, value, covered_ns]
      properties:
        device: { type: string }
        time: { $ref: "#/components/schemas/Time" }
        series: { type: string }
        subject: { type: string }
        unit: { type: string }
        rule: { enum: [add, gauge, latest] }
        value: { type: number }
        covered_ns: { type: integer }
        per_second: { type: number }
        least: { type: number }
        most: { type: number }
    Event:
      description: |
        An event that was found by polling may have happened up to `window_ns` before its `time`. By `kind`:

        `cgroup_create` and `cgroup_remove` have `id` and `path`.

        `oom_kill` has the victim's `process`, `comm`, `pid`, `rss_bytes` and `cgroup`, and the five `largest`
        processes, as far as the kernel's log gave them. After the agent itself was killed, the last hour's kills are
        `missed`: `time` is when they were found, and `killed` when they happened.

        `incident` has a `cause`, its `level` and `usual_level` (that `cpu`'s share, packets, or the share of time spent
        waiting), and its length `span_ns`. `from` and `to` select its batch alone, and `link` is its flame graph on the
        page.

        `order` is a step of an Order. The step `given` has the `operator`, with the address that it came from.

        `deletion` has the `operator`, the numbers of `devices` and `batches`, and the `digest` that `printf %s NAME |
        sha256sum` prints.

        `bpf_load`, `bpf_unload`, `bpf_attach` and `bpf_detach` have `id`, `tag`, `name`, `type`, `pid` and `comm`. An
        unload's process is whichever let go last. A load also has `uid`, `cgroup`, its sizes, the id of its `table` of
        lines, and `watched_until`, the end of the agent's run. It is `preexisting` if it came before the agent, and
        `reconciled` if it was found in the kernel's list; `loaded` is then its time. An attachment has an `interface`,
        and a `hook`: `xdp`, `xdp_generic`, `xdp_offload`, `tc_ingress`, `tc_egress`, `tc`, `tcx_ingress` or
        `tcx_egress`. `missing` explains nulls: `details` if the program was closed too soon or the agent lacks
        CAP_SYS_ADMIN; `lines` if they did not fit or were hidden; `process`, `user` or `cgroup` if the process had
        gone; and `load_time` before Linux 4.15. No filter hides a `bpf_gap`.
      type: object
      required: [device, time, kind, window_ns, time_uncertain]
      properties:
        order: { type: string }
        state: { type: string }
        reason: { type: [string, "null"] }
        operator: { type: string }
        for_device: { type: [string, "null"] }
        for_labels: { type: object }
        duration_ns: { type: integer }
        frequency: { type: [integer, "null"] }
        waits: { type: [string, "null"] }
        growth: { type: [string, "null"] }
        also_sample: { type: [string, "null"] }
        cause: { type: string }
        to: { $ref: "#/components/schemas/Time" }
        span_ns: { type: integer }
        level: { type: number }
        usual_level: { type: number }
        cpu: { type: integer }
        link: { type: string }
        from: { $ref: "#/components/schemas/Time" }
        process: { type: [string, "null"] }
        rss_bytes: { type: [integer, "null"] }
        largest: { type: array, items: { type: object } }
        missed: { type: boolean }
        killed: { $ref: "#/components/schemas/Time" }
        device: { type: string }
        time: { $ref: "#/components/schemas/Time" }
        kind: { type: string }
        window_ns: { type: integer }
        time_uncertain: { type: boolean }
        id: { type: [integer, "null"] }
        path: { type: string }
        tag: { type: [string, "null"] }
        name: { type: [string, "null"] }
        type: { type: [string, "null"] }
        pid: { type: [integer, "null"] }
        comm: { type: [string, "null"] }
        preexisting: { type: boolean }
        reconciled: { type: boolean }
        missing: { type: array, items: { type: string } }
        uid: { type: [integer, "null"] }
        cgroup: { type: [string, "null"] }
        translated_bytes: { type: [integer, "null"] }
        jited_bytes: { type: [integer, "null"] }
        functions: { type: [integer, "null"] }
        lines: { type: [integer, "null"] }
        table: { type: [string, "null"] }
        loaded: { $ref: "#/components/schemas/Time" }
        interface: { type: string }
        hook: { type: string }
        watched_until: { $ref: "#/components/schemas/Time" }
        digest: { type: [string, "null"] }
        devices: { type: integer }
        batches: { type: integer }
    Line:
      description: |
        One line of one build. `samples` include the line's callees, inlined functions and BPF helpers, and
        `self_samples` do not. `share` is of the weight. `program` is the module or BPF program, and `source` is null if
        its file was not found. A row without a line says what it `lacks`. `spans` are the line's pieces of code, with
        `offset` and `size`. Where the code is known, each has its instructions (`offset`, `text`, `samples`) in `code`,
        or for BPF in `translated` and `jited`. A sample lands on or just after the instruction that took the time.
      type: object
      required: [function, file, line, source, samples, self_samples, share, spans]
      properties:
        function: { type: string }
        file: { type: [string, "null"] }
        line: { type: [integer, "null"] }
        source: { type: [string, "null"] }
        source_differs: { description: "From the source that was compiled; null if there is no checksum to tell by.", type: [boolean, "null"] }
        samples: { type: integer }
        self_samples: { type: integer }
        share: { type: number }
        spans: { type: array, items: { type: object } }
        program: { type: [string, "null"] }
        tag: { type: [string, "null"] }
        table: { type: [string, "null"] }
        module: { type: string }
        build_id: { type: [string, "null"] }
        lacks: { enum: [lines, table, debug_file] }
        lines_missing: { description: "The BPF program has lines, which its box could not send.", const: true }
        weight: { type: integer }
    Module:
      description: |
        A build is left out once nine in ten of its samples have names, unless those come from `.dynsym` alone. `kind`
        is `user`, `kernel` or `kernel_module`, and `build_id` is null if the box could not read the file. The counts
        are of samples with a frame in it, with an unnamed frame in it, and with their leaf in it. `names` is the best
        that the collector has: `none`, `dynsym`, `embedded` (Go's table or `.gnu_debugdata`), `symtab`, `kallsyms` or
        `dwarf`. `from` is `box`, `symbols` or `debuginfod`. A box is asked for a build's table only once.
      type: object
      required: [build_id, module, kind, samples, unnamed_samples, self_samples, names, from]
      properties:
        build_id: { type: [string, "null"] }
        module: { type: string }
        kind: { type: string }
        samples: { type: integer }
        unnamed_samples: { type: integer }
        self_samples: { type: integer }
        names: { type: string }
        from: { type: [string, "null"] }
    Branch:
      description: |
        An `edge` leads from a branch to its target. A `run` is the straight code, of under 64K in one module, from a
        target to the next taken branch, and has the figures of the edge that ends it. It was `mispredicted` so many
        times of those that the PMU `judged`. `cycles` since the branch before are summed over the times that it was
        `timed`. `counters` sums each logged event likewise, but for readings at the counter's top, which `saturated`
        counts. With counters of 2 bits, the true sum is thus at least `counters` plus 3 times `saturated`.
      type: object
      required: [kind, from, from_module, from_offset, to, to_module, to_offset, count, mispredicted, judged, cycles,
        timed, counters, saturated]
      properties:
        kind: { enum: [edge, run] }
        from: { type: string }
        from_module: { type: string }
        from_offset: { type: integer }
        to: { type: string }
        to_module: { type: string }
        to_offset: { type: integer }
        count: { type: integer }
        mispredicted: { type: integer }
        judged: { type: integer }
        cycles: { type: integer }
        timed: { type: integer }
        counters: { $ref: "#/components/schemas/Counts" }
        saturated: { $ref: "#/components/schemas/Counts" }
    Health:
      description: |
        Totals over the range. `dropped` and `events_dropped_by` count by the reasons in operation.md, and
        `stacks_truncated` by those in stacks.md. `earlier_samples_dropped` and `earlier_events_dropped` are what runs
        dropped from earlier runs' spools. In `streams`, every loss after a batch was made counts as `batch_missing`.
        `symbol_bytes` is the part of `bytes` that was symbol tables.

        `samples_unattributed` were kept, but their process is unknown. `sideband_lost` counts records that the kernel
        lost or the CPU limit skipped, and `throttles` the times that the kernel paused sampling. The CPU limit divides
        the rate by `rate_divisor`, has done so for `rate_lowered_ns`, and has skipped records for
        `sideband_rationed_ns`. `memory_peak_bytes` is Pss plus rings and BPF maps, read once a minute, and `cpu_ns`
        includes start-up; a replay has neither. `spool_bytes` waited at the last batch, `spool_evicted` counts batches
        lost to the cap, and `spool_damaged` damaged parts.

        Of the `runs`, `runs_live` still report, and `runs_unclean` have stopped without a closing batch. `runs_silent`
        are those of the latter that no later run follows, whose box may only be out of reach.
      type: object
      required: [device, samples_seen, samples_stored, samples_dropped, dropped, batches, batches_missing, bytes,
        symbol_bytes, memory_budget_bytes, memory_peak_bytes, cpu_ns, samples_unattributed, sideband_lost, throttles,
        events_seen, events_stored, events_dropped, events_dropped_by, runs, runs_live, runs_unclean]
      properties:
        device: { type: string }
        samples_seen: { type: integer }
        samples_stored: { type: integer }
        samples_dropped: { type: integer }
        dropped: { $ref: "#/components/schemas/Counts" }
        batches: { type: integer }
        batches_missing: { type: integer }
        bytes: { type: integer }
        symbol_bytes: { type: integer }
        memory_budget_bytes: { type: [integer, "null"] }
        memory_peak_bytes: { type: [integer, "null"] }
        cpu_ns: { type: [integer, "null"] }
        samples_unattributed: { type: integer }
        stacks_truncated: { $ref: "#/components/schemas/Counts" }
        sideband_lost: { type: integer }
        throttles: { type: integer }
        events_seen: { type: integer }
        events_stored: { type: integer }
        events_dropped: { type: integer }
        events_dropped_by: { $ref: "#/components/schemas/Counts" }
        runs: { type: integer }
        runs_live: { type: integer }
        runs_unclean: { type: integer }
        rate_divisor: { type: integer }
        rate_lowered_ns: { type: integer }
        sideband_rationed_ns: { type: integer }
        spool_bytes: { type: integer }
        spool_damaged: { type: integer }
        spool_evicted: { type: integer }
        earlier_samples_dropped: { $ref: "#/components/schemas/Counts" }
        earlier_events_dropped: { $ref: "#/components/schemas/Counts" }
        streams: { $ref: "#/components/schemas/Streams" }
        covers_from: { $ref: "#/components/schemas/Covers" }
        covers_to: { $ref: "#/components/schemas/Covers" }
        runs_silent: { type: integer }
    Packets:
      description: |
        `packets` and `bytes` were received during `covered_ns`. A packet does not count again at a bridge, bond, VLAN,
        tunnel or switch port, and loopback is left out. `ns_per_packet`, which `stages` divides, is good to about one
        part in the square root of `samples`. It is null without packets, samples or kernel names, or if
        `packets_elsewhere`, on loopback and in other namespaces, are over 100 times as many. `cycles_per_packet` takes
        a PMU. `may_bypass_cpu` is set if the box has switch ports or a known offload module, or if a packet costs under
        20 ns. A box sends its `interfaces` once a minute, and as it stops.
      type: object
      required: [device, packets, bytes, per_second, covered_ns, ns_per_packet, stages, may_bypass_cpu, interfaces]
      properties:
        packets_elsewhere: { type: integer }
        device: { type: [string, "null"] }
        packets: { type: integer }
        bytes: { type: integer }
        per_second: { type: number }
        covered_ns: { type: integer }
        ns_per_packet: { type: [number, "null"] }
        cycles_per_packet: { type: number }
        stages: { type: object, additionalProperties: { type: number } }
        event: { type: string }
        samples: { type: integer }
        may_bypass_cpu: { type: boolean }
        interfaces: { type: object, additionalProperties: { $ref: "#/components/schemas/Counts" } }
    Drop:
      description: |
        `interface` is the packet's way in until it is routed, and then its way out. With BTF, drops in other namespaces
        have the interface `[other namespace]`, and are no part of the box's total. `[other]` has the places for which
        there was no room. `SOCKET_CLOSE` and `QUEUE_PURGE` are what a closed socket had left unread.
      type: object
      required: [device, reason, count]
      properties:
        device: { type: [string, "null"] }
        reason: { type: string }
        count: { type: integer }
        interface: { type: string }
        function: { type: string }
        per_second: { type: number }
        time: { $ref: "#/components/schemas/Time" }
    Process:
      description: |
        `process` is the name of the program or script, of up to 47 bytes; `[other]` has the rest. `rss_bytes` includes
        shared pages, and is from the time `measured`. It is null if the box never reported it, and a process that has
        `ended` keeps its last. `rss_growth_bytes` is the rise within the range, from nothing for a process that started
        in it. A cgroup's line sums its own processes. On cgroup v1 that is the samples' cgroup, while an OOM kill names
        the memory controller's.
      type: object
      required: [device, load, rss_bytes, rss_growth_bytes]
      properties:
        ended: { type: boolean }
        device: { type: string }
        process: { type: string }
        pid: { type: [integer, "null"] }
        cgroup: { type: string }
        load: { type: [number, "null"] }
        unit: { $ref: "#/components/schemas/Unit" }
        event: { type: string }
        rss_bytes: { type: [integer, "null"] }
        rss_growth_bytes: { type: [integer, "null"] }
        rss_peak_bytes: { type: integer }
        measured: { $ref: "#/components/schemas/Time" }
    Vitals:
      description: |
        `cpu_load`, `irq_load`, `softirq_load` and `steal_load` are cores kept busy, by the kernel's accounts, and every
        budget has them. Memory is as in /proc/meminfo at each batch's end: a step's mean, and its least. `pressure_` is
        the share of time in which some task waited. `conntrack` counts tracked connections. The temperature is the
        hottest sensor's, and the frequency the sampled CPUs' mean.
      type: object
      required: [device, time, span_ns, time_uncertain]
      properties:
        device: { type: [string, "null"] }
        time: { $ref: "#/components/schemas/Time" }
        span_ns: { type: integer }
        time_uncertain: { type: boolean }
        cpu_load: { type: number }
        irq_load: { type: number }
        softirq_load: { type: number }
        steal_load: { type: number }
        pressure_cpu: { type: number }
        pressure_memory: { type: number }
        pressure_io: { type: number }
        conntrack_fill: { type: number }
        temperature_celsius: { type: number }
        packets_per_second: { type: number }
        bytes_per_second: { type: number }
        drops_per_second: { type: number }
        memory_available_bytes: { type: integer }
        memory_available_least_bytes: { type: integer }
        memory_total_bytes: { type: integer }
        slab_bytes: { type: integer }
        conntrack: { type: integer }
        conntrack_max: { type: integer }
        cpu_frequency_hz: { type: integer }
    Order:
      description: |
        `order` is an id, and `state` is `waiting`, `expired`, `running`, `done` or `refused`. `reason` explains a
        refusal, or says that no process had the name yet, or that the CPU limit lowered the rate.
      type: object
      required: [order, state, operator, duration_ns]
      properties:
        order: { type: string }
        state: { type: string }
        reason: { type: [string, "null"] }
        operator: { type: string }
        for_device: { type: [string, "null"] }
        for_labels: { type: object }
        duration_ns: { type: integer }
        frequency: { type: [integer, "null"] }
        waits: { type: [string, "null"] }
        growth: { type: [string, "null"] }
        also_sample: { type: [string, "null"] }
        device: { type: string }
        time: { $ref: "#/components/schemas/Time" }
        started: { $ref: "#/components/schemas/Time" }
        ended: { $ref: "#/components/schemas/Time" }
        devices: { type: integer }
    Verdict:
      description: |
        The first line has the `verdict`, the two costs, and the `change` with its interval from `low` to `high`. The
        variance was taken `between` `devices` or `runs`, of which so many were `measured` and `base_measured`; if
        undecided, so many are `needed`. Each other line is for one function's own cost. Changes are fractions of the
        base's whole cost.
      type: object
      required: [change, low, high, significant]
      properties:
        verdict: { type: string }
        threshold: { type: number }
        cost: { type: number }
        base_cost: { type: number }
        event: { type: string }
        unit: { $ref: "#/components/schemas/Unit" }
        per: { type: [string, "null"] }
        between: { type: string }
        measured: { type: integer }
        base_measured: { type: integer }
        more_data: { type: number }
        needed: { type: integer }
        function: { type: string }
        module: { type: string }
        change: { type: number }
        low: { type: number }
        high: { type: number }
        significant: { type: boolean }
    Outlier:
      description: |
        The `function` that makes the box odd, with its `load` and `share` there. `typical_` marks the fleet's medians,
        `score` is in standard deviations, and `device_load` is the whole box's.
      type: object
      required: [device, function, load, typical_load]
      properties:
        device: { type: string }
        function: { type: string }
        load: { type: number }
        typical_load: { type: number }
        share: { type: number }
        typical_share: { type: number }
        score: { type: number }
        device_load: { type: number }
        typical_device_load: { type: number }
        event: { type: string }
        unit: { $ref: "#/components/schemas/Unit" }
    LabelLoad:
      description: |
        A line of `fleet` with `by`. The load is from when that value was last run.
      type: object
      required: [key, value, devices]
      properties:
        key: { type: string }
        value: { type: string }
        devices: { type: integer }
        last_seen: { $ref: "#/components/schemas/Time" }
        load: { type: number }
        unit: { $ref: "#/components/schemas/Unit" }
        event: { type: string }
        device_ns: { type: integer }
        lost_ns: { type: integer }
    Deleted:
      type: object
      required: [device, batches, deleted]
      properties:
        device: { type: string }
        runs: { type: integer }
        batches: { type: integer }
        samples: { type: integer }
        events: { type: integer }
        from: { $ref: "#/components/schemas/Time" }
        to: { $ref: "#/components/schemas/Time" }
        reporting: { type: boolean }
        deleted: { type: boolean }
