<?xml version="1.0"?>
<!--Made-up results, for testing the readers.-->
<PhoronixTestSuite>
  <System>
    <Identifier>0202</Identifier>
    <Hardware>Processor: Example 8-Core</Hardware>
  </System>
  <Result>
    <Identifier>pts/shoc-1.0.0</Identifier>
    <Title>SHOC Scalable HeterOgeneous Computing</Title>
    <AppVersion>2015-11-10</AppVersion>
    <Description>Target: CUDA - Benchmark: Triad</Description>
    <Scale>GB/s</Scale>
    <Proportion>HIB</Proportion>
    <DisplayFormat>BAR_GRAPH</DisplayFormat>
    <Data>
      <Entry>
        <Identifier>0202</Identifier>
        <Value>21.50</Value>
      </Entry>
      <Entry>
        <Identifier>not run</Identifier>
        <Value></Value>
      </Entry>
      <Entry>
        <Identifier>&lt;b&gt; $x$</Identifier>
        <Value>7</Value>
      </Entry>
    </Data>
  </Result>
  <Result>
    <Identifier></Identifier>
    <Title>Puzzle Solver</Title>
    <Description>GPU Power Consumption Monitor</Description>
    <Scale>Watts</Scale>
    <Proportion>LIB</Proportion>
    <DisplayFormat>LINE_GRAPH</DisplayFormat>
    <Data>
      <Entry>
        <Identifier>=1+1</Identifier>
        <Value>100,110.5,120,129.5</Value>
      </Entry>
    </Data>
  </Result>
</PhoronixTestSuite>
