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
  readonly subtle: SubtleCrypto;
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

// The library. runtime/library/ defines it. Namespaces and classes merge with a server's namespace of the same name.

type TextOrBytes = string | ArrayBufferView | ArrayBufferLike;

declare function sleep<T = void>(milliseconds: number, value?: T): Promise<T>;

declare namespace CSV {
  function parse(text: TextOrBytes, options: CsvParseOptions & { header: false }): string[][];
  function parse(text: TextOrBytes, options?: CsvParseOptions): any[];
  function stringify(rows: Iterable<any>, options?: { header?: boolean; delimiter?: string; columns?: string[] }): string;
}

interface CsvParseOptions {
  header?: boolean;
  delimiter?: string;
  skipLines?: number;
  ragged?: boolean;
  trim?: boolean;
}

declare namespace YAML {
  function parse(text: TextOrBytes): any;
  function parseAll(text: TextOrBytes): any[];
  function stringify(value: any, options?: { indent?: number; lineWidth?: number; sortKeys?: boolean }): string;
}

declare class DOMParser {
  parseFromString(text: TextOrBytes, type: string): ParsedNode;
}

interface ParsedNode {
  [member: string]: any;
  textContent: string;
  getAttribute(name: string): string | null;
  querySelector(selector: string): ParsedNode | null;
  querySelectorAll(selector: string): ParsedNode[];
}

declare class Buffer extends Uint8Array<ArrayBuffer> {
  static alloc(size: number, fill?: any, encoding?: string): Buffer;
  static allocUnsafe(size: number): Buffer;
  static allocUnsafeSlow(size: number): Buffer;
  static byteLength(value: TextOrBytes, encoding?: string): number;
  static compare(a: Uint8Array, b: Uint8Array): number;
  static concat(list: readonly Uint8Array[], length?: number): Buffer;
  static from(value: any, encodingOrOffset?: any, length?: any): Buffer;
  static isBuffer(value: any): value is Buffer;
  static isEncoding(encoding: string): boolean;
  static poolSize: number;
  /** Such as readUInt32LE and writeDoubleBE. */
  [method: `read${string}` | `write${string}` | `swap${string}`]: (...args: any[]) => any;
  compare(other: Uint8Array, ...ranges: number[]): number;
  copy(target: Uint8Array, targetStart?: number, start?: number, end?: number): number;
  equals(other: Uint8Array): boolean;
  fill(value: any, ...rest: any[]): this;
  includes(value: any, from?: any, encoding?: string): boolean;
  indexOf(value: any, from?: any, encoding?: string): number;
  lastIndexOf(value: any, from?: any, encoding?: string): number;
  slice(start?: number, end?: number): Buffer;
  subarray(start?: number, end?: number): Buffer;
  toJSON(): { type: "Buffer"; data: number[] };
  toString(encoding?: string, start?: number, end?: number): string;
}

interface SubtleCrypto {
  digest(algorithm: string | { name: string }, data: TextOrBytes): Promise<ArrayBuffer>;
}

interface NodeHash {
  copy(): NodeHash;
  digest(): Buffer;
  digest(encoding: string): string;
  update(data: TextOrBytes, encoding?: string): NodeHash;
}

interface NodeBuffer {
  Buffer: typeof Buffer;
  atob: typeof atob;
  btoa: typeof btoa;
  default: NodeBuffer;
}

interface NodeCrypto extends Crypto {
  createHash(algorithm: string): NodeHash;
  createHmac(algorithm: string, key: TextOrBytes): NodeHash;
  default: NodeCrypto;
  getHashes(): string[];
  hash(algorithm: string, data: TextOrBytes, encoding?: string): any;
  randomBytes(size: number, callback?: (error: null, bytes: Buffer) => void): Buffer;
  randomInt(minOrMax: number, max?: number): number;
  timingSafeEqual(a: TextOrBytes, b: TextOrBytes): boolean;
  webcrypto: Crypto;
}

interface NodePath {
  basename(path: string, suffix?: string): string;
  default: NodePath;
  delimiter: string;
  dirname(path: string): string;
  extname(path: string): string;
  format(parts: { root?: string; dir?: string; base?: string; name?: string; ext?: string }): string;
  isAbsolute(path: string): boolean;
  join(...paths: string[]): string;
  normalize(path: string): string;
  parse(path: string): { root: string; dir: string; base: string; name: string; ext: string };
  posix: NodePath;
  relative(from: string, to: string): string;
  resolve(...paths: string[]): string;
  sep: string;
}

type ZlibNow = (data: TextOrBytes, options?: { level?: number; maxOutputLength?: number }) => Buffer;
type ZlibLater = (data: TextOrBytes, optionsOrCallback: any, callback?: (error: any, output: Buffer) => void) => void;

interface NodeZlib {
  constants: Record<"Z_NO_COMPRESSION" | "Z_BEST_SPEED" | "Z_BEST_COMPRESSION" | "Z_DEFAULT_COMPRESSION", number>;
  crc32(data: TextOrBytes, start?: number): number;
  default: NodeZlib;
  deflate: ZlibLater;
  deflateRaw: ZlibLater;
  deflateRawSync: ZlibNow;
  deflateSync: ZlibNow;
  gunzip: ZlibLater;
  gunzipSync: ZlibNow;
  gzip: ZlibLater;
  gzipSync: ZlibNow;
  inflate: ZlibLater;
  inflateRaw: ZlibLater;
  inflateRawSync: ZlibNow;
  inflateSync: ZlibNow;
  unzip: ZlibLater;
  unzipSync: ZlibNow;
}

interface NodeModules {
  buffer: NodeBuffer;
  crypto: NodeCrypto;
  path: NodePath;
  "path/posix": NodePath;
  zlib: NodeZlib;
}

type NodeModule<Name> = Name extends keyof NodeModules
  ? NodeModules[Name]
  : Name extends `node:${infer Bare extends keyof NodeModules}`
    ? NodeModules[Bare]
    : any;

declare var require: {
  <Name extends string>(name: Name): NodeModule<Name>;
  import<Name extends string>(name: Name): Promise<NodeModule<Name>>;
};
