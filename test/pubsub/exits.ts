// Run as a process of its own, which must end by itself.
import { Cluster } from '../../src';

const [scene = '', url = ''] = process.argv.slice(2);
const redis = new Cluster(url);
const ignore = () => {};

const scenes = {
  async subscribed() {
    await redis.subscribe('exits', ignore);
    await redis.psubscribe('*', ignore);
    await redis.ssubscribe('exits', ignore).catch(ignore);
    await redis.with({ cache: true }).mget('a', 'b', 'c');
    const unconfirmed = redis.subscribe('late', ignore).catch(ignore);
    await Promise.all([redis.close(), redis.close(), unconfirmed]);
    return 'closed';
  },

  async unsubscribesLate() {
    const [first] = await Promise.all([redis.subscribe('exits', ignore), redis.subscribe('exits', ignore)]);
    await redis.close();
    await first.unsubscribe();
    return 'closed';
  },

  async throws() {
    const uncaught = new Promise<Error>((resolve) => process.once('uncaughtException', resolve));
    await redis.subscribe('exits', (message) => {
      throw new Error(message);
    });
    await redis.publish('exits', 'uncaught');
    const { message } = await uncaught;
    await redis.close();
    return message;
  },
};

process.stdout.write(await scenes[scene]());
