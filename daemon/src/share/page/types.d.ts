// What the daemon sends. outline.rs and reading.rs make it.

type Usage = { turns: number; totalTokens: number; costUsd: number };
type Refusal = { message: string; hint: string; kind?: string };
type Choice = { task: string | null; run: string | null };
type Task = { id: string; title: string; state: string; after: string[]; wave: number; usage: Usage; attempts: number };
/** Also a comment that was sent, which has the `quote` of its line. */
type Finding = { quote?: string; severity: string; file: string | null; line: number | null; text: string };
type Review = { model: string; decision: string; findings: Finding[]; tree: string | null; age: string };
type Check = {
  name: string;
  command: string;
  passed: boolean | null;
  stale: boolean;
  run: string;
  tree: string | null;
};
type Verdict = { decision: string; note: string | null; time: string };
/** Two sealed trees, whose difference is some work. */
type Span = { base: string; tree: string };
type Work = Span & { warnings: string[]; commitMessage?: string | null };

/** One of a task's competing attempts. */
type Rival = {
  id: string;
  state: string;
  model: string | null;
  usage: Usage;
  checkPassed: boolean | null;
  decision: string | null;
  lines: [number, number] | null;
  isPreferred: boolean;
};

type Run = {
  id: string;
  firstAttempt: string;
  attempt: number;
  state: string;
  hasEnded: boolean;
  /** It changes whenever the run's files may have. */
  version: string;
  claim: string;
  failure: string | null;
  model: string | null;
  usage: Usage;
  tool: string | null;
  check: Check | null;
  review: Review | null;
  earlier: (Span & { run: string; note: string | null }) | null;
  /** Its work as it was when it ended or was judged. */
  recorded: Span | null;
  hasReport: boolean;
  messages: { state: string; preview: string }[];
  verdict: Verdict | null;
  warnings: string[];
  question: { id: number; kind: string; text: string; choices: string[]; needsChoice: boolean } | null;
  pause: { message: string; until: string | null } | null;
  takesMessages: boolean;
  takesVerdict: boolean;
  takesRetry: boolean;
};

type View = {
  kind: "plan" | "run" | "handoff" | "board";
  subject: string;
  tier: "view" | "full" | "owner";
  isForOneUse: boolean;
  choice: Choice;
  state: string;
  run: Run | null;
  problem: string | null;
  feedback: { link: string; tier: string; text: string; time: string }[];
  usage?: Usage;
  branch?: string | null;
  needs?: { task: string | null; message: string }[];
  title?: string;
  tasks?: Task[];
  rivals?: Rival[];
  activity?: string[];
  review?: Review | null;
  check?: Check | null;
  version?: string;
  pullRequest?: string | null;
  landedOn?: string | null;
  finishesInto?: string | null;
};

type Ended = { reason: string; onward: string | null };
type News = {
  view?: View;
  plan?: string;
  log?: { text: string; droppedBytes: number };
  ended?: Ended;
  error?: Refusal;
};

/** Each pair is before and after, but `lines` are added and deleted. */
type ChangedFile = {
  path: string;
  oldPath: string;
  key: [string, string];
  modes: [string, string];
  objects: [string, string];
  isSubmodule: boolean;
  lines: [number, number] | null;
};

/** A comment that is not sent yet. `object` is the version of the file that has the line. */
type LineComment = {
  isOutdated?: boolean;
  path: string;
  side: "old" | "new";
  line: number;
  object: string;
  quote: string;
  text: string;
};
