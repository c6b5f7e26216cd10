// The globals that a script has beyond the language's own. runtime/globals.js defines them.

interface Console {
  assert(condition?: unknown, ...values: any[]): void;
  clear(): void;
  count(label?: string): void;
  countReset(label?: string): void;
  debug(...values: any[]): void;
  dir(value?: any, options?: any): void;
  error(...values: any[]): void;
  group(...values: any[]): void;
  groupCollapsed(...values: any[]): void;
  groupEnd(): void;
  info(...values: any[]): void;
  log(...values: any[]): void;
  table(value?: any, columns?: readonly string[]): void;
  time(label?: string): void;
  timeEnd(label?: string): void;
  timeLog(label?: string, ...values: any[]): void;
  trace(...values: any[]): void;
  warn(...values: any[]): void;
}
declare var console: Console;

declare function setTimeout(callback: (...args: any[]) => unknown, delay?: number, ...args: any[]): number;
declare function setInterval(callback: (...args: any[]) => unknown, delay?: number, ...args: any[]): number;
declare function setImmediate(callback: (...args: any[]) => unknown, ...args: any[]): number;
declare function clearTimeout(id?: number | null): void;
declare function clearInterval(id?: number | null): void;
declare function clearImmediate(id?: number | null): void;
declare function queueMicrotask(callback: () => unknown): void;

interface Performance {
  readonly timeOrigin: number;
  now(): number;
}
declare var performance: Performance;

interface Crypto {
  getRandomValues<T extends ArrayBufferView>(array: T): T;
  randomUUID(): string;
}
declare var crypto: Crypto;

declare function atob(base64: string): string;
declare function btoa(bytes: string): string;
declare function structuredClone<T>(value: T): T;

declare class DOMException extends Error {
  constructor(message?: string, name?: string);
  readonly code: number;
}

declare class TextEncoder {
  readonly encoding: string;
  encode(text?: string): Uint8Array<ArrayBuffer>;
  encodeInto(text: string, target: Uint8Array): { read: number; written: number };
}

declare class TextDecoder {
  constructor(encoding?: string, options?: { fatal?: boolean; ignoreBOM?: boolean });
  readonly encoding: string;
  readonly fatal: boolean;
  readonly ignoreBOM: boolean;
  decode(bytes?: ArrayBufferLike | ArrayBufferView, options?: { stream?: boolean }): string;
}

declare class URL {
  constructor(url: string | URL, base?: string | URL);
  static canParse(url: string | URL, base?: string | URL): boolean;
  static parse(url: string | URL, base?: string | URL): URL | null;
  hash: string;
  host: string;
  hostname: string;
  href: string;
  readonly origin: string;
  password: string;
  pathname: string;
  port: string;
  protocol: string;
  search: string;
  readonly searchParams: URLSearchParams;
  username: string;
  toJSON(): string;
  toString(): string;
}

declare class URLSearchParams {
  constructor(query?: string | Iterable<readonly any[]> | Record<string, any>);
  readonly size: number;
  append(name: string, value: any): void;
  delete(name: string, value?: any): void;
  entries(): IterableIterator<[string, string]>;
  forEach(callback: (value: string, name: string, parent: URLSearchParams) => void, thisArg?: any): void;
  get(name: string): string | null;
  getAll(name: string): string[];
  has(name: string, value?: any): boolean;
  keys(): IterableIterator<string>;
  set(name: string, value: any): void;
  sort(): void;
  toString(): string;
  values(): IterableIterator<string>;
  [Symbol.iterator](): IterableIterator<[string, string]>;
}

interface ErrorConstructor {
  captureStackTrace(target: object, above?: Function): void;
  prepareStackTrace?: (error: Error, frames: any[]) => any;
  stackTraceLimit: number;
}

interface IteratorConstructor {
  zip(iterables: Iterable<Iterable<any>>, options?: object): IteratorObject<any[]>;
  zipKeyed(iterables: Record<string, Iterable<any>>, options?: object): IteratorObject<Record<string, any>>;
}

interface Error {
  /** The structured content or JSON-RPC data that came with a tool's error. */
  data?: any;
  /** The status with which an HTTP API refused the call. */
  status?: number;
}

interface RawToolResult {
  content: { type: string; text?: string; [key: string]: any }[];
  structuredContent?: any;
  isError?: boolean;
  /** Only from an HTTP API, as are `headers`, whose names are in lower case. */
  status: number;
  headers: Record<string, string>;
}

interface Function {
  /** On a tool's function: the same call, giving the result as the server sent it. */
  raw<A extends any[]>(this: (...args: A) => Promise<any>, ...args: A): Promise<RawToolResult>;
}
