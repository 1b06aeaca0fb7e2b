import { type Command, program } from 'commander';
import { runCases } from './cases.ts';
import { runClickBench } from './clickbench.ts';
import { runKylin } from './kylin/index.ts';
import { Report } from './report.ts';
import { runStateless } from './stateless.ts';
import { openTarget, type Target, type TargetFlags } from './target.ts';
import { runTpch } from './tpch.ts';

type Suite<F> = (target: Target, report: Report, folder: string, flags: F) => Promise<void>;

function addSuite<F>(name: string, description: string, suite: Suite<F>): Command {
  return program
    .command(`${name} <folder>`)
    .description(description)
    .option('--cluster', 'use a cluster of two read workers, and split every query that can be split')
    .option('--url <url>', 'use the server that runs there')
    .action(async (folder: string, flags: F & TargetFlags) => {
      const [target, report] = [await openTarget(flags), new Report()];
      await suite(target, report, folder, flags).finally(target.stop);
      report.finish();
    });
}

process.env.AWS_EC2_METADATA_DISABLED = 'true';
program.name('npm run conformance --');
addSuite('stateless', "Run ClickHouse's own SQL tests", runStateless)
  .option('--list <file>', 'the names of the tests to run')
  .option('--only <pattern>', 'a regular expression that their names must match', '')
  .option('--codes', 'an expected error must also have the expected code');
addSuite('clickbench', "Compare ClickBench's queries with plain ClickHouse", runClickBench).requiredOption(
  '--data <file>',
  'rows of hits, as Parquet',
);
addSuite('tpch', "Compare TPC-H's queries with plain ClickHouse", runTpch).requiredOption(
  '--data <folder>',
  'the .tbl files, which may be compressed',
);
addSuite('cases', 'Run the cases of wrong-answers.json', runCases);
addSuite('kylin', "Compare queries on Apache Kylin's sample cube with plain ClickHouse", runKylin);
await program.parseAsync();
