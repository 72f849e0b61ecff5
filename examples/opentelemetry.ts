// Spans and metrics for OpenTelemetry. Run it with: npm run build && npx tsx examples/opentelemetry.ts
import assert from 'node:assert/strict';
import { tracingChannel } from 'node:diagnostics_channel';
import { metrics, type Span, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import {
  AggregationTemporality,
  InMemoryMetricExporter,
  MeterProvider,
  PeriodicExportingMetricReader,
} from '@opentelemetry/sdk-metrics';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { Cluster, keySlot, SlotwiseError, type TraceContext } from 'slotwise';
import { startCluster, type TestNode } from 'slotwise/testing';

/** Makes a span of each call, by any client in the process. Call it once. */
function traceCalls(): void {
  const tracer = trace.getTracer('slotwise');
  const channel = tracingChannel<unknown, TraceContext>('slotwise:command');
  const spans = new WeakMap<TraceContext, Span>();
  // This runs inside the call, so the caller's active span becomes the parent.
  channel.start.subscribe((message) => {
    const call = message as TraceContext;
    const attributes = {
      'db.system.name': 'redis',
      'db.operation.name': call.command,
      'db.operation.batch.size': call.size,
      'slotwise.node': call.node,
    };
    spans.set(call, tracer.startSpan(call.command, { kind: SpanKind.CLIENT, attributes }));
  });
  channel.asyncEnd.subscribe((message) => {
    const call = message as TraceContext;
    const span = spans.get(call);
    if (call.error instanceof SlotwiseError)
      span?.setAttributes({ 'error.type': call.error.code, 'slotwise.outcome': call.error.outcome });
    if ('error' in call) span?.setStatus({ code: SpanStatusCode.ERROR });
    span?.end();
  });
}

/** Counts one client's events, and reads its `stats()` at each collection. */
function measure(redis: Cluster): void {
  const meter = metrics.getMeter('slotwise');
  const redirects = meter.createCounter('slotwise.redirects');
  const retries = meter.createCounter('slotwise.retries');
  const outages = meter.createCounter('slotwise.outages');
  redis.on('redirect', ({ kind }) => redirects.add(1, { kind }));
  redis.on('retry', ({ reason }) => retries.add(1, { reason }));
  redis.on('nodeDown', ({ node, error }) => outages.add(1, { node, code: error.code }));
  meter
    .createObservableCounter('slotwise.errors')
    .addCallback((result) => result.observe(redis.stats().errors));
  meter.createObservableGauge('slotwise.backlog').addCallback((result) => {
    for (const [node, { queuedCommands }] of Object.entries(redis.stats().nodes))
      result.observe(queuedCommands, { node });
  });
}

// A service has its own SDK set-up. This one keeps everything in memory, to be checked below.
const spanExporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(spanExporter)] }).register();
const metricExporter = new InMemoryMetricExporter(AggregationTemporality.CUMULATIVE);
const reader = new PeriodicExportingMetricReader({ exporter: metricExporter });
metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));

await using cluster = await startCluster();
await using redis = new Cluster(cluster.url);
traceCalls();
measure(redis);

// Two requests at once, which share the client's connections. One meets a slot that is being migrated.
const owner = await cluster.ownerOf('cart');
await cluster.holdSlot(keySlot('cart'), cluster.nodes.find((node) => node !== owner) as TestNode);
const handle = (name: string, work: () => Promise<unknown>): Promise<unknown> =>
  trace.getTracer('shop').startActiveSpan(name, (span) => work().finally(() => span.end()));
await Promise.all([
  handle('checkout', async () => {
    await redis.set('cart', 'full');
    await assert.rejects(redis.lpop('cart'));
  }),
  handle('browse', () => redis.pipeline().incr('views').get('banner').exec()),
]);

const spans = spanExporter.getFinishedSpans();
const nameOf = (id?: string): string | undefined =>
  spans.find((span) => span.spanContext().spanId === id)?.name;
const calls = spans.filter(({ kind }) => kind === SpanKind.CLIENT);
const tree = calls
  .map(({ name, parentSpanContext }) => `${nameOf(parentSpanContext?.spanId)} > ${name}`)
  .sort();
assert.deepEqual(tree, ['browse > pipeline', 'checkout > LPOP', 'checkout > SET']);
const failed = calls.filter(({ status }) => status.code === SpanStatusCode.ERROR);
assert.deepEqual(
  failed.map(({ attributes }) => attributes['error.type']),
  ['WRONGTYPE'],
);

await reader.forceFlush();
const collected = metricExporter.getMetrics()[0]?.scopeMetrics[0]?.metrics ?? [];
const valuesOf = (name: string): unknown =>
  collected.find(({ descriptor }) => descriptor.name === name)?.dataPoints.map(({ value }) => value);
assert.deepEqual(valuesOf('slotwise.redirects'), [2]);
assert.deepEqual(valuesOf('slotwise.errors'), [1]);
assert.deepEqual(valuesOf('slotwise.backlog'), [0, 0, 0]);
await reader.shutdown();

console.log(tree.join(', '));
