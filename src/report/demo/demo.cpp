#include "gradfit/demo.hpp"

#include "report/demo/examples.hpp"
#include "report/pages/page.hpp"

namespace gradfit {

Demo run_demo() {
  const std::string attribution =
      "The Boston data is from Harrison and Rubinfeld (1978). Its column B is derived from race, "
      "so it serves here only to reproduce known results.";
  const std::vector<model::Line> results = report::run_reference_examples();
  Demo demo;
  demo.results =
      model::format_table(results, results[0].size()).substr(1) + '\n' + attribution + '\n';
  report::HtmlPage page("Gradient descent examples");
  for (const report::DemoSection& section : report::make_demo_sections()) {
    page.add_heading(section.title);
    page.add_paragraph(section.text);
    page.add_plots(section.plots);
    demo.pictures.push_back({section.name, to_svg(section.plots)});
  }
  page.add_heading("Reference results");
  page.add_table(results, results[0].size());
  page.add_paragraph(attribution);
  demo.page = page.render_html();
  return demo;
}

}  // namespace gradfit
