import { Command, Option } from "commander";
import libraries from "../../base/libraries.cts";

/** Takes the command's arguments and then its options, and gives the exit code. */
type CommandAction = (...args: never[]) => Promise<number>;

function repeated(one: string, all: string[] = []): string[] {
  return [...all, one];
}

const STORE_ADDRESS = {
  "--store <path>": "a SQLite file or a postgres:// URL (default: storePath in troupe.config.json, or .troupe/runs.db)",
  "--nats <url>": "use the store on these NATS servers, separated by commas",
};

const STORE_DETAILS = {
  "--schema <name>": "the store's schema on Postgres (default: troupe)",
  "--namespace <name>": "the store's namespace on NATS (default: default)",
  "--creds <file>": "a NATS credentials file (default: NATS_CREDS; or set NATS_USER and NATS_PASSWORD, or NATS_TOKEN)",
};

/** Help lists these under a heading of their own, after the command's other options. */
function withStoreOptions(command: Command, options: Readonly<Record<string, string>>): Command {
  // `troupe mcp` prints only the protocol. It takes the flag so that it can say so.
  const isHidden = command.name() === "mcp";
  command.addOption(new Option("--json", "print one line of JSON, and ask nothing").hideHelp(isHidden));
  for (const [flags, summary] of Object.entries(options))
    command.addOption(new Option(flags, summary).helpGroup("Store:"));
  return command;
}

/** Declares every command. A command's code loads only when it is the one chosen. */
export function createProgram(exit: (code: number) => void): Command {
  const { version, description } = libraries.manifest();
  const program = new Command("troupe").description(description).version(version).exitOverride();
  program.showHelpAfterError("Add --help to see how it is used.");

  const command = (usage: string, summary: string, load: () => Promise<CommandAction>): Command =>
    program
      .command(usage)
      .description(summary)
      .action(async (...args) => exit(await (await load())(...(args as never[]))));
  const storeCommand: typeof command = (...declaration) =>
    withStoreOptions(command(...declaration), { ...STORE_ADDRESS, ...STORE_DETAILS });
  const agentCommand: typeof command = (...declaration) =>
    storeCommand(...declaration).option(
      "--workers <count>",
      "how many runs work here at once; 0 leaves them to other processes",
    );
  const turnCommand: typeof command = (...declaration) =>
    agentCommand(...declaration)
      .option("--agent <name>", "which agent (default: the file's default export, or its only agent)")
      .option("--model <provider/name>", "the model to use in place of the agent's")
      .option("--tenant <id>", "the tenant that the run is for")
      .option("--user <id>", "the user that the run is for")
      .option("--session <id>", "the user's session to continue or begin")
      .option("--scope <scope>", "grant a scope; may be repeated", repeated);
  const serverCommand: typeof command = (...declaration) =>
    agentCommand(...declaration)
      .option("--port <port>", "the port to listen on; 0 picks a free one", "4747")
      .option("--host <address>", "the address to listen on (default: 127.0.0.1)")
      .option("--token <token>", "the operator's token (default: TROUPE_TOKEN, or else a new one)")
      .option("--allow-host <name>", "a host name by which the server may be called; may be repeated", repeated)
      .option("--allow-origin <origin>", "another site whose pages may call it; may be repeated", repeated);

  program.commandsGroup("Get started:");

  command("demo", "watch a refund desk survive kill -9; needs no API key", () =>
    import("./demo/demo.ts").then((m) => m.demoCommand),
  ).option("--studio", "open Studio on a small shop's runs instead");

  command("init [folder]", "write a first agent file", () => import("./commands/init.ts").then((m) => m.initCommand));

  program.commandsGroup("Run and serve agents:");

  turnCommand("run <file> [input]", "run an agent, a graph or a workflow on an input, or on stdin", () =>
    import("./commands/run.ts").then((m) => m.runCommand),
  )
    .option("--id <id>", "the run's id; the same request again joins the run instead of repeating it")
    .option("--start-at <time>", "do not start before this time, such as 2030-01-31T09:00:00Z")
    .option("--attach <file>", "attach a file or URL; may be repeated", repeated);

  turnCommand("chat <file>", "talk with an agent in a session; each line is a turn", () =>
    import("./commands/chat.ts").then((m) => m.chatCommand),
  );

  agentCommand("resume <file> <id>", "continue a paused or interrupted run", () =>
    import("./commands/resume.ts").then((m) => m.resumeCommand),
  )
    .option("--approve [pending...]", "approve these calls, or all that wait for approval")
    .option("--reject [pending...]", "reject these calls, or all that wait for approval")
    .option("--reason <text>", "what to tell the model about --reject")
    .option("--values <json>", "fill in a request for input")
    .option("--result <text>", "give an external call's result")
    .option("--error <text>", "say why an external call has no result")
    .option("--for <pending>", "which item --values, --result or --error answers (default: the only one of its kind)")
    .option("--answers <json>", "answers of any kind, by pending id");

  agentCommand("worker <file>", "take runs of the file's agents until stopped", () =>
    import("./commands/worker.ts").then((m) => m.workerCommand),
  ).option("--scope <scope>", "with --nats, a scope that remote callers may ask for; may be repeated", repeated);

  serverCommand("serve <file>", "serve the file's agents over HTTP", () =>
    import("./commands/serve.ts").then((m) => m.serveCommand),
  );

  serverCommand("dev <file>", "try and watch the file's agents in Studio", () =>
    import("./commands/serve.ts").then((m) => m.devCommand),
  ).option("--inspect", "also print a link to the Stately inspector, a page hosted by Stately");

  agentCommand("mcp <file>", "serve the file's agents as MCP tools on stdio", () =>
    import("./commands/mcp.ts").then((m) => m.mcpCommand),
  )
    .option("--tenant <id>", "the tenant that the runs are for")
    .option("--user <id>", "the user that the runs are for")
    .option("--scope <scope>", "grant a scope; may be repeated", repeated);

  storeCommand("ingest <file> <paths...>", "add files and folders to the knowledge base of the file's agents", () =>
    import("./commands/ingest.ts").then((m) => m.ingestCommand),
  )
    .option("--base <name>", "which knowledge base (default: the only one)")
    .option("--tenant <id>", "whose documents they are, in a base that is kept for each tenant");

  program.commandsGroup("Test a change:");

  storeCommand("check <file>", "list the unfinished runs that the file could not continue", () =>
    import("./commands/check.ts").then((m) => m.checkCommand),
  );

  command("eval <file>", "score agents on cases; the file exports the options of evaluate()", () =>
    import("./commands/evals.ts").then((m) => m.evalCommand),
  )
    .option("--cases <file>", "take the cases from this JSON Lines file")
    .option("--min <score>", "exit with 1 if a mean score is below this, from 0 to 1")
    .option("--json", "print one line of JSON");

  storeCommand("replay <file> [ids...]", "rerun stored runs on the file's agent, without real effects", () =>
    import("./commands/replay.ts").then((m) => m.replayCommand),
  )
    .option("--agent <name>", "which agent (default: the file's default export, or its only agent)")
    .option("--models <which>", "live, or stored to reuse the old replies (default: live)")
    .option("--tenant <id>", "only this tenant's runs")
    .option("--since <time>", "only runs created from then on, such as 2030-01-31")
    .option("--until <time>", "only runs created before then")
    .option("--limit <count>", "only this many runs, newest first");

  storeCommand("export <id>", "print a stored run as a case for troupe eval", () =>
    import("./commands/evals.ts").then((m) => m.exportCommand),
  );

  program.commandsGroup("Work with stored runs:");

  storeCommand("runs", "list stored runs, newest first", () => import("./commands/runs.ts").then((m) => m.runsCommand))
    .option("--status <status>", "only runs with this status, such as paused")
    .option("--agent <name>", "only this agent's runs")
    .option("--tenant <id>", "only this tenant's runs")
    .option("--user <id>", "only this user's runs")
    .option("--session <id>", "only the runs of sessions with this id")
    .option("--since <time>", "only runs created from then on, such as 2030-01-31 or 2030-01-31T09:00:00Z")
    .option("--until <time>", "only runs created before then")
    .option("--roots", "leave child runs out")
    .option("--waiting", "only top-level runs that wait for a person")
    .option("--text <words>", "only runs with these words in their input, output, user or id")
    .option("--order <order>", "newest or oldest first (default: newest)")
    .option("--limit <count>", "how many to list", "20")
    .option("--cursor <cursor>", "continue from an earlier page");

  storeCommand("usage", "sum the tokens and cost of model calls", () =>
    import("./commands/usage.ts").then((m) => m.usageCommand),
  )
    .option("--by <fields>", "any of tenantId, userId, agent, model and day, separated by commas")
    .option("--tenant <id>", "only this tenant's calls")
    .option("--user <id>", "only this user's calls")
    .option("--since <time>", "only calls made from then on, such as 2030-01-01")
    .option("--until <time>", "only calls made before then");

  storeCommand("show <id>", "show a run and what it waits for", () =>
    import("./commands/show.ts").then((m) => m.showCommand),
  );

  storeCommand("steer <id> <text>", "send a message to a run's model", () =>
    import("./commands/control.ts").then((m) => m.steerCommand),
  ).option("--key <key>", "the message's key; the same key again is dropped");

  storeCommand("signal <id> <name> [data]", "send a signal to a run, with data in JSON", () =>
    import("./commands/control.ts").then((m) => m.signalCommand),
  ).option("--key <key>", "the signal's key; the same key again is dropped");

  storeCommand("cancel <id>", "cancel a run, whichever process has it", () =>
    import("./commands/control.ts").then((m) => m.cancelCommand),
  );

  storeCommand("prune", "delete old runs, or one run, a session, a user or a tenant", () =>
    import("./commands/prune.ts").then((m) => m.pruneCommand),
  )
    .option("--older-than <age>", "runs that ended this long ago, such as 30d or 12h (default: retentionMs)")
    .option("--run <id>", "this run, with its descendants")
    .option("--session <id>", "this session, of the user in --user")
    .option("--user <id>", "everything about this user")
    .option("--tenant <id>", "the tenant of --user or --session; alone, everything about this tenant")
    .option("--dry-run", "say what would be deleted, and change nothing");

  const copy = command("copy <file> <url>", "copy a stopped SQLite store to an empty one on Postgres or NATS", () =>
    import("./commands/copy.ts").then((m) => m.copyCommand),
  );
  withStoreOptions(copy, STORE_DETAILS);

  program.commandsGroup("Reference:").helpCommand(true);

  command("machines [name]", "print the state machines as Mermaid: run, call, health or task", () =>
    import("./commands/machines.ts").then((m) => m.machinesCommand),
  ).option("--json", "print their XState definitions instead");

  return program;
}
