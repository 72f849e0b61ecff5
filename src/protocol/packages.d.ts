declare module 'redis-parser' {
  /** The parts of redis-parser 3.0.0 that `ReplyReader` builds on, its parsing state included. */
  export default class RedisParser {
    constructor(options: {
      returnReply(reply: unknown): void;
      returnError(error: Error): void;
      returnFatalError(error: Error): void;
    });
    execute(chunk: Buffer): void;
    setReturnBuffers(returnBuffers: boolean): void;
    /** The chunk being parsed, or null between replies. */
    protected get buffer(): Buffer | null;
    protected set buffer(chunk: Buffer | null);
    protected offset: number;
    /** While a bulk string spans chunks: where it ends, counted from the start of `bufferCache[0]`. */
    protected bigStrSize: number;
    protected totalChunkSize: number;
    protected bufferCache: Buffer[];
    protected optionReturnBuffers: boolean;
    protected get optionStringNumbers(): boolean;
    protected set optionStringNumbers(value: boolean);
  }
}
