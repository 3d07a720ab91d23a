// The page's data once it is unpacked. `data.rs` says what each field means.

/** A number that may be only a bound, which its sign then tells. */
type Figure = { value: number; sign: string };
type FigureKey = "calls" | "total" | "self" | "cpu" | "median" | "p90" | "p99" | "max";
type Bar = { bucket: number; from: number; to: number; calls: number };

type Row = {
  name: string;
  crate: string;
  source: string;
  isAsync: boolean;
  whyPartial: string | null;
  figures: Record<FigureKey, Figure | null>;
  /** Errors, panics, cancelled calls and cut calls. */
  mishaps: Figure[];
  bars: Bar[];
  /** Those that are in the page, the slowest first. */
  calls: Call[];
};

type Call = {
  id: number;
  name: string;
  args: string;
  outcome: string;
  thread: string;
  start: number;
  duration: number;
  queued: number;
  bucket: number | null;
  /** It is `null` unless the call is an incident, and 0 if that has no median to exceed. */
  excess: number | null;
  explanation: Explanation | null;
};

type Explanation = {
  verdict: string;
  cause: string;
  rootCause: string;
  whereabouts: string;
  length: number;
  callers: { name: string; args: string }[];
  moreCallers: number;
  causes: { kind: string; time: number; name: string | null; detail: string; by: string | null }[];
  places: Place[];
  meanwhile: string[][];
  lanes: Lane[];
  wakes: Wake[];
};

type Place = {
  name: string | null;
  isWaiting: boolean;
  isPartial: boolean;
  time: number;
  calls: number;
  typical: [number, number] | null;
};

type Interval = { start: number; end: number };
type Span = Interval & { depth: number; duration: number; name: string; args: string };
type Stretch = Interval & { kind: string; states: number; detail: string };
type LaneEvent = { time: number; text: string };
type Wake = Interval & { from: number | null; to: number; text: string };

type Lane = {
  title: string;
  spans: Span[];
  stretches: Stretch[];
  events: LaneEvent[];
  moreEvents: number;
  isPartial: boolean;
};

type Edge = { caller: string; callee: string; calls: number; time: number };
type Slot = Interval & { calls: number; mean: number; max: number };
type FlatFrame = { depth: number; name: string | null; width: number; own: number; calls: number };
type FlameGraph = { time: string; width: number; frames: () => FlatFrame[] };

type Frame = {
  id: number;
  name: string;
  /** The root, unknown time and callees that are left out are no functions. */
  isFunction: boolean;
  width: number;
  own: number;
  calls: number;
  /** How many levels are below it. */
  height: number;
  caller: Frame | null;
  callees: Frame[];
};

type Run = {
  index: number;
  title: string;
  facts: string[];
  notes: string[];
  unixMillis: number | null;
  lacksFunctions: boolean;
  rows: Row[];
  byName: Map<string, Row>;
  edges: Edge[];
  flameGraphs: FlameGraph[];
  charts: Map<string, Slot[]>;
  calls: Call[];
};

type Change = {
  name: string;
  names: (string | null)[];
  text: string;
  values: Figure[];
  calls: Figure[];
  cancelled: number[];
};

type Comparison = { statistic: string; files: string[]; leftOut: number; rows: Change[] };

/** What the search finds in one run. */
type Matches = {
  text: string;
  hasName: (name: string) => boolean;
  hasCall: (call: Call) => boolean;
};

type Column<T> = {
  key: string;
  label: string;
  tip?: string;
  cell: (item: T) => Content;
  order?: (item: T) => number | string;
};

type Content = Node | string | null | false | undefined | Content[];
type Attributes = Record<string, string | number | boolean | null | undefined | ((event: any) => void)>;
/** Changes to the address. `null` removes a key. */
type Patch = Record<string, string | number | null>;
